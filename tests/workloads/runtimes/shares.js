// Spends its time in leaf: three parts under heavy, and one under light. Run it without inlining.
function leaf(count) {
    let sum = 0;
    for (let i = 0; i < count; i++)
        sum = (sum + i) % 1000003;
    return sum;
}

function heavy(count) { return leaf(3 * count) + 1; }
function light(count) { return leaf(count) + 2; }

// Rounds of one length could keep step with the samples.
for (let i = 0; i < 600; i++) {
    const count = 50000 + i * 7919 % 100000;
    heavy(count);
    light(count);
}
console.log(process.pid);
