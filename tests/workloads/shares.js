// Spends its time in leaf: three parts under heavy, and one under light. Run it without inlining.
function leaf(count) {
    let sum = 0;
    for (let i = 0; i < count; i++)
        sum = (sum + i) % 1000003;
    return sum;
}

function heavy() { return leaf(300000) + 1; }
function light() { return leaf(100000) + 2; }

for (let i = 0; i < 600; i++) {
    heavy();
    light();
}
console.log(process.pid);
