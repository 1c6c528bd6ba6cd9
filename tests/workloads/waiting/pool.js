// libuv's pool and a worker get a little work, and then wait for more. However slow the start is, the wait fills two
// thirds of the run at least.
const { Worker } = require("worker_threads");

const script = "const port = require('worker_threads').parentPort; port.on('message', () => {}); port.postMessage(0)";
const timer = setInterval(() => require("fs").stat("/", () => {}), 200);
const worker = new Worker(script, { eval: true });

worker.once("message", () => {
    worker.unref();
    setTimeout(() => clearInterval(timer), Math.max(1500, 2000 * process.uptime()));
});
