// Spends 600 ms in `larger`, 200 ms in a function with no name, and 300 ms idle.
function larger() {
  let value = 1;
  for (const end = Date.now() + 600; Date.now() < end; ) for (let i = 0; i < 1e5; i++) value = Math.imul(value, 31) + i;
  return value;
}

larger();
setTimeout(() => {
  let value = 1;
  for (const end = Date.now() + 200; Date.now() < end; ) for (let i = 0; i < 1e5; i++) value = Math.imul(value, 31) + i;
}, 300);
