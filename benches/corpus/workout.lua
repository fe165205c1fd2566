-- Uses each part of the interpreter and its libraries, and prints results that do not vary between runs.

local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end
print(fibonacci(24), 7 // -2, 7 % -3, 7.5 // 2, 2 ^ 0.5, math.maxinteger + 1, -0.0, 1e308 * 10)

local hash = 0x9e3779b97f4a7c15
local function random(limit)
  hash = (hash ~ hash >> 31) * 0xbf58476d1ce4e5b9 + 1
  return (hash >> 20) % limit + 1
end

local numbers = {}
for index = 1, 20000 do numbers[index] = random(1000000) end
table.sort(numbers, function(left, right) return left > right end)
print(numbers[1], numbers[10000], #table.move(numbers, 1, 100, 5, {}), table.unpack(numbers, 19998))

local counts, words = {}, {}
for index = 1, 5000 do words[index] = string.char(96 + random(6), 96 + random(6)):rep(random(3)) end
local text = table.concat(words, " ")
for word in text:gmatch("%a+") do counts[word] = (counts[word] or 0) + 1 end
print(#text, counts.abab, select(2, text:gsub("(%a)%1", "%1")), text:find("fe ef", 1, true))
print(("%5.2f|%-6s|%x|%q|%a|%e"):format(math.pi, "ab", 48879, "a\n\0", 0.75, 12345.678))
print(string.unpack("<i3dz", string.pack("<i3dz", -70000, 1.5, "end")))
print(utf8.char(228, 8364, 128512), utf8.len("häßlich"), tonumber("0x1p4"), tonumber("zz", 36), math.tointeger(3.0))

local Vector = {}
Vector.__index = Vector
Vector.__add = function(a, b) return setmetatable({ x = a.x + b.x }, Vector) end
Vector.__lt = function(a, b) return a.x < b.x end
Vector.__concat = function(a, b) return a.x .. "&" .. b.x end
local one = setmetatable({ x = 1.25 }, Vector)
print((one + one).x, one < one + one, one .. one)

local squares = coroutine.wrap(function(...)
  for index = 1, select("#", ...) do pcall(coroutine.yield, select(index, ...) ^ 2) end
  error({ code = 42 })
end)
print(squares(1, 2, 3), squares(), squares(), select(2, pcall(squares)).code)
print(select(2, pcall(string.rep)), select(2, load("return 1 +", "=broken")))
print((pcall(function() local function deep() return 1 + deep() end return deep() end)))

local source = {}
for index = 1, 150 do source[index] = ("local v%d = %d * ... + %g"):format(index, index, index / 8) end
local compiled = assert(load(table.concat(source, "\n") .. "\ngoto last ::last:: return v1 + v150"))
print(compiled(3), load(string.dump(compiled, true))(4), debug.getlocal(fibonacci, 1))

for _, mode in ipairs({ "generational", "incremental" }) do
  collectgarbage(mode)
  local finalised, weak = 0, setmetatable({}, { __mode = "v" })
  for index = 1, 30000 do
    weak[index % 100] = setmetatable({ tostring(index) }, { __gc = function() finalised = finalised + 1 end })
  end
  collectgarbage()
  collectgarbage()
  local guard <close> = setmetatable({}, { __close = function() print(mode, finalised, next(weak)) end })
end

math.randomseed(7)
print(math.random(1000000), math.fmod(-7, 3), math.floor(-2.5), os.date("!%Y-%m-%d", 86400 * 365))
print("done")
