-- A loop that LuaJIT compiles to a trace.
local function work()
  local sum = 0
  for i = 1, 1e6 do sum = (sum + i) % 1009 end
  return sum
end

work()
print("ready")
io.stdout:flush()
while os.clock() < 120 do work() end
