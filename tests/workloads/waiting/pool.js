// libuv's pool and a worker get a little work, and then wait for more.
const { Worker } = require("worker_threads");

new Worker("require('worker_threads').parentPort.on('message', () => {})", { eval: true }).unref();
const timer = setInterval(() => require("fs").stat("/", () => {}), 200);
setTimeout(() => clearInterval(timer), 1500);
