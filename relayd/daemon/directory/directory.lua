-- The directory inside Valkey or Redis. core/directory/interface.py says what each call means.
-- ARGV is the call's name, the lifetimes, and its arguments; those two and the answer are JSON.
-- Nodes of different releases share these keys: a change of meaning needs a new version in their prefix.

local LEASES, NODES, ROOMS, OWNED, PROMISES, PUBLIC, LOBBIES, SEATED, HOLDS, HELD = unpack(KEYS)
-- LEASES    node address, scored by when its lease ends
-- NODES     node address -> {node, stamp}
-- ROOMS     room id -> its entry, with `node` and `order`
-- OWNED     "ADDRESS ID", in order
-- PROMISES  id of a room that is yet to open, scored by when it is given up
-- PUBLIC    room id, in order
-- LOBBIES   "POOL OPENED_AT_MS ID" of each lobby with a free seat, in order
-- SEATED    "POOL PLAYER" -> id of the lobby where the player sits
-- HOLDS     room id -> {player: {ends, seat}}, where `seat` is the hold's field in HELD
-- HELD      "POOL PLAYER" -> id of the lobby where a seat was last held for the player

local lifetimes, arguments = cjson.decode(ARGV[2]), cjson.decode(ARGV[3])
local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function get(key, field)
  local text = redis.call("HGET", key, field)
  return text and cjson.decode(text)
end

-- cjson writes an empty list as {}, and rounds numbers to 14 digits, which is enough for milliseconds.
local function put(key, field, value)
  redis.call("HSET", key, field, cjson.encode(value))
end

local function has(list, wanted)
  for _, each in ipairs(list) do
    if each == wanted then return true end
  end
  return false
end

local function starting_with(key, word, offset, count)
  return redis.call("ZRANGEBYLEX", key, "[" .. word .. " ", "(" .. word .. "!", "LIMIT", offset, count)
end

local function owned_by(address)
  local ids = starting_with(OWNED, address, 0, -1)
  for at, member in ipairs(ids) do ids[at] = member:sub(#address + 2) end
  return ids
end

local function lobby_name(room)
  return string.format("%s %015d ", room.pool, room.opened_at_ms) .. room.id
end

local function unfile(room)
  redis.call("HDEL", ROOMS, room.id)
  redis.call("ZREM", OWNED, room.node .. " " .. room.id)
  redis.call("ZREM", PROMISES, room.id)
  redis.call("ZREM", PUBLIC, room.id)
  redis.call("ZREM", LOBBIES, lobby_name(room))
  for _, player in ipairs(room.seated) do
    local seat = room.pool .. " " .. player
    if redis.call("HGET", SEATED, seat) == room.id then redis.call("HDEL", SEATED, seat) end
  end
end

local function file(room, address, order)
  room.node, room.order = address, order
  put(ROOMS, room.id, room)
  redis.call("ZADD", OWNED, 0, address .. " " .. room.id)
  if room.listing ~= "" then redis.call("ZADD", PUBLIC, 0, room.id) end
  if room.pool ~= "" and #room.seated < room.seats then redis.call("ZADD", LOBBIES, 0, lobby_name(room)) end
  for _, player in ipairs(room.seated) do redis.call("HSET", SEATED, room.pool .. " " .. player, room.id) end
  return room
end

local function release(id, player)
  local holds = get(HOLDS, id) or {}
  local hold = holds[tostring(player)]
  if not hold then return end
  holds[tostring(player)] = nil
  redis.call("HDEL", HELD, hold.seat)
  if next(holds) then put(HOLDS, id, holds) else redis.call("HDEL", HOLDS, id) end
end

local function hold(id, search, ends)
  local seat = search.pool .. " " .. search.player
  local older = redis.call("HGET", HELD, seat)
  if older then release(older, search.player) end
  release(id, search.player)
  local holds = get(HOLDS, id) or {}
  holds[tostring(search.player)] = {ends = ends, seat = seat}
  put(HOLDS, id, holds)
  redis.call("HSET", HELD, seat, id)
end

local function drop(id)
  unfile(get(ROOMS, id))
  for _, each in pairs(get(HOLDS, id) or {}) do redis.call("HDEL", HELD, each.seat) end
  redis.call("HDEL", HOLDS, id)
end

local function owns(address, id)
  return redis.call("ZSCORE", OWNED, address .. " " .. id)
end

local function is_promised(id)
  return redis.call("ZSCORE", PROMISES, id) ~= false
end

local function expire()
  for _, address in ipairs(redis.call("ZRANGEBYSCORE", LEASES, "-inf", now)) do
    for _, id in ipairs(owned_by(address)) do drop(id) end
    redis.call("ZREM", LEASES, address)
    redis.call("HDEL", NODES, address)
  end
  for _, id in ipairs(redis.call("ZRANGEBYSCORE", PROMISES, "-inf", now)) do drop(id) end
end

local function shows(room, search)
  return search.opening or not is_promised(room.id)
end

local function has_seat(room, search)
  local taken = #room.seated
  for other, each in pairs(get(HOLDS, room.id) or {}) do
    other = tonumber(other)
    if each.ends > now and other ~= search.player and not has(room.seated, other) then taken = taken + 1 end
  end
  local welcome = room.pool == search.pool and not has(room.barred, search.player)
  return welcome and taken < room.seats and shows(room, search)
end

local function lobby_for(search)
  local seat = search.pool .. " " .. search.player
  local seated, held = redis.call("HGET", SEATED, seat), redis.call("HGET", HELD, seat)
  if seated then return get(ROOMS, seated) end
  if held and has_seat(get(ROOMS, held), search) then return get(ROOMS, held) end
  for offset = 0, math.huge, 16 do
    local names = starting_with(LOBBIES, search.pool, offset, 16)
    for _, name in ipairs(names) do
      local room = get(ROOMS, name:match("^%S+ %d+ (.*)$"))
      if has_seat(room, search) then return room end
    end
    if #names < 16 then return nil end
  end
end

local function all_nodes()
  local records = redis.call("HVALS", NODES)
  for at, text in ipairs(records) do records[at] = cjson.decode(text) end
  table.sort(records, function(one, other) return one.node.address < other.node.address end)
  return records
end

local function take_load(search, asker)
  local function share(node)
    local willing = node.accepting and node.region == asker.node.region
    return willing and node.load + search.load <= node.capacity and node.load / node.capacity or math.huge
  end
  local chosen = asker
  for _, record in ipairs(all_nodes()) do
    if share(record.node) < share(chosen.node) then chosen = record end
  end
  chosen.node.load = chosen.node.load + search.load
  put(NODES, chosen.node.address, chosen)
  return chosen.node.address
end

local calls = {}

function calls.report(report)
  local address = report.node.address
  local before, receipt = get(NODES, address), {taken = {}, orders = {}}
  put(NODES, address, {node = report.node, stamp = report.stamp})
  redis.call("ZADD", LEASES, now + lifetimes.lease_s * 1000, address)
  for _, id in ipairs(report.closed) do
    if owns(address, id) then drop(id) end
  end
  for _, entry in ipairs(report.rooms) do
    local older = get(ROOMS, entry.id)
    if older and older.node ~= address then
      table.insert(receipt.taken, entry.id)
    else
      if older then unfile(older) end
      file(entry, address, "")
    end
  end
  for _, answered in ipairs(report.answered) do
    if owns(address, answered[1]) then release(answered[1], answered[2]) end
  end
  for _, id in ipairs(redis.call("ZRANGE", PROMISES, 0, -1)) do
    local order = owns(address, id) and get(ROOMS, id).order
    if order and order ~= "" then receipt.orders[id] = order end
  end
  if not before or before.stamp ~= report.previous then receipt.on_file = owned_by(address) end
  return receipt
end

function calls.locate(search)
  local asker = get(NODES, search.asker)
  if not asker then return {error = "it has no lease for this node"} end
  local room, ends = nil, now + lifetimes.hold_s * 1000
  if search.room ~= "" then room = get(ROOMS, search.room) else room = lobby_for(search) end
  if not room and search.opening then
    room = file(search.opening, take_load(search, asker), search.order)
    redis.call("ZADD", PROMISES, ends, room.id)
  end
  if not room or not shows(room, search) then return {} end
  if search.pool ~= "" then hold(room.id, search, ends) end
  local promised = is_promised(room.id)
  return {node = room.node, room = room.id, options = room.options, promised = promised, order = room.order}
end

function calls.rooms(page)
  local ids = redis.call("ZRANGEBYLEX", PUBLIC, "(" .. page.after, "+", "LIMIT", 0, page.limit)
  for at, id in ipairs(ids) do ids[at] = get(ROOMS, id).listing end
  return {listings = ids}
end

function calls.nodes()
  return {records = all_nodes()}
end

-- The keys of these two calls are tickets, each holding the address of the node that may use it.
local ticket_calls = {}

function ticket_calls.spend(spender)
  local all = true
  for _, key in ipairs(KEYS) do
    redis.call("SET", key, spender.node, "NX", "PX", math.ceil(lifetimes.ticket_s * 1000))
    all = all and redis.call("GET", key) == spender.node
  end
  return {all = all}
end

function ticket_calls.refund(spender)
  if redis.call("GET", KEYS[1]) == spender.node then redis.call("DEL", KEYS[1]) end
  return {}
end

if ticket_calls[ARGV[1]] then return cjson.encode(ticket_calls[ARGV[1]](arguments)) end
expire()
local answer = calls[ARGV[1]](arguments)
-- Once the last node has gone, nobody runs `expire`: then all the keys go together.
local last = redis.call("ZRANGE", LEASES, -1, -1, "WITHSCORES")[2]
for _, key in ipairs(last and KEYS or {}) do redis.call("PEXPIREAT", key, math.ceil(last) + 1000) end
return cjson.encode(answer)
