// Says it is ready once both functions are hot enough to have been compiled. On its cue it runs for a second.
function innerLoop(rounds) {
  let value = 1;
  for (let i = 0; i < rounds; i++) value = (Math.imul(value, 31) + i) | 0;
  return value;
}

function outerLoop(calls) {
  let sum = 0;
  for (let i = 0; i < calls; i++) sum ^= innerLoop(20000);
  return sum;
}

for (let i = 0; i < 2000; i++) outerLoop(5);
require("fs").writeSync(1, "ready\n");
require("fs").readSync(0, Buffer.alloc(1));
for (const end = Date.now() + 1000; Date.now() < end; ) outerLoop(1000);
