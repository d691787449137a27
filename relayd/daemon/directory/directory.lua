-- The directory inside Valkey or Redis. core/directory/interface.py says what each part means.
-- One run is one exchange. ARGV is the lifetimes, the update and the questions; they and the reply are JSON.
-- Nodes of different releases share these keys: a change of meaning needs a new version in their prefix.

local LEASES, NODES, ROOMS, OWNED, PROMISES, PUBLIC, LOBBIES, SEATED, HOLDS, HELD = unpack(KEYS, 1, 10)
-- LEASES    node address, scored by when its lease ends
-- NODES     node address -> {node, stamp}
-- ROOMS     room id -> its RoomInfo, with `node` and `order`
-- OWNED     "ADDRESS ID", in order
-- PROMISES  id of a room that is yet to open, scored by when it is given up
-- PUBLIC    room id, in order
-- LOBBIES   "POOL OPENED_AT_MS ID" of each lobby with a free seat, in order
-- SEATED    "POOL PLAYER" -> id of the lobby where the player sits
-- HOLDS     room id -> {player: {ends, seat}}, where `seat` is the hold's field in HELD
-- HELD      "POOL PLAYER" -> id of the lobby where a seat was last held for the player
-- The rest of KEYS each hold a node's address: "ticket:MARK", who may use it, and "ended:ID", where it ended.
-- The keys "member:ID" and "copy:MATCH" are those of copies.lua.
local PREFIX = LEASES:sub(1, -#"leases" - 1)
local FIRST_RELEASE_KINDS = 22 -- its nodes do not say which room options they know

local lifetimes, update, questions = cjson.decode(ARGV[1]), cjson.decode(ARGV[2]), cjson.decode(ARGV[3])
local asker = update.node.address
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

-- The lobbies whose seats are all taken or held. A crowd would otherwise read each again for every search.
local full = {}

local function release(id, player)
  full[id] = nil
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

-- A node of relayd 1.0 has none on file.
local function url_of(address)
  local record = get(NODES, address)
  return record and record.node.url or ""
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
  full[room.id] = taken >= room.seats
  local welcome = room.pool == search.pool and not has(room.barred, search.player)
  local reachable = not search.needs_url or url_of(room.node) ~= ""
  return welcome and reachable and taken < room.seats and shows(room, search)
end

local function lobby_for(search)
  local seat = search.pool .. " " .. search.player
  local seated, held = redis.call("HGET", SEATED, seat), redis.call("HGET", HELD, seat)
  if seated then return get(ROOMS, seated) end
  if held and has_seat(get(ROOMS, held), search) then return get(ROOMS, held) end
  for offset = 0, math.huge, 64 do
    local names = starting_with(LOBBIES, search.pool, offset, 64)
    for _, name in ipairs(names) do
      local id = name:match("^%S+ %d+ (.*)$")
      local room = not full[id] and get(ROOMS, id)
      if room and has_seat(room, search) then return room end
    end
    if #names < 64 then return nil end
  end
end

local function all_nodes()
  local records = redis.call("HVALS", NODES)
  for at, text in ipairs(records) do records[at] = cjson.decode(text) end
  table.sort(records, function(one, other) return one.node.address < other.node.address end)
  return records
end

local function take_load(search)
  local function share(node)
    local knows = (node.option_kinds or FIRST_RELEASE_KINDS) >= search.option_kinds
    local reachable = (node.url or "") ~= "" or update.node.url == ""
    local willing = knows and reachable and node.accepting and node.region == update.node.region
    return willing and node.load + search.load <= node.capacity and node.load / node.capacity or math.huge
  end
  local chosen = get(NODES, asker)
  for _, record in ipairs(all_nodes()) do
    if share(record.node) < share(chosen.node) then chosen = record end
  end
  chosen.node.load = chosen.node.load + search.load
  put(NODES, chosen.node.address, chosen)
  return chosen.node.address
end

-- Each of these keys has the empty name in it, which nothing else reads, so that its loss shows.
local SETS, HASHES = {OWNED, PROMISES, PUBLIC, LOBBIES}, {ROOMS, SEATED, HOLDS, HELD}

-- If the server has lost a key, the others cannot be trusted. They go too, and the nodes file all again.
local function heal()
  local marked = 0
  for _, key in ipairs(SETS) do marked = marked + (redis.call("ZSCORE", key, "") and 1 or 0) end
  for _, key in ipairs(HASHES) do marked = marked + redis.call("HEXISTS", key, "") end
  local nodes = redis.call("HLEN", NODES)
  local sound = nodes > 0 and nodes == redis.call("ZCARD", LEASES)
  if sound and marked == #SETS + #HASHES then return end
  -- None is marked where only nodes of relayd 1.0 have been.
  if not (sound and marked == 0 and redis.call("HLEN", ROOMS) == redis.call("ZCARD", OWNED)) then
    redis.call("DEL", unpack(KEYS, 1, 10))
  end
  for _, key in ipairs(SETS) do redis.call("ZADD", key, key == PROMISES and "+inf" or 0, "") end
  for _, key in ipairs(HASHES) do redis.call("HSET", key, "", "") end
end

-- An ACL may forbid INFO, and then there is nothing to tell.
local function eviction_policy()
  local info = redis.pcall("INFO", "memory")
  if type(info) ~= "string" or info:match("\nmaxmemory:(%d+)") == "0" then return nil end
  local policy = info:match("\nmaxmemory_policy:(%S+)")
  return policy ~= "noeviction" and policy or nil
end

local function set_ticket(mark, keeps)
  local key = PREFIX .. "ticket:" .. mark
  if keeps then
    redis.call("SET", key, asker, "NX", "PX", math.ceil(lifetimes.ticket_s * 1000))
  elseif redis.call("GET", key) == asker then
    redis.call("DEL", key)
  end
end

local function take_update()
  local before, receipt = get(NODES, asker), {taken = {}, orders = {}}
  put(NODES, asker, {node = update.node, stamp = update.stamp})
  redis.call("ZADD", LEASES, now + lifetimes.lease_s * 1000, asker)
  for _, id in ipairs(update.closed) do
    if owns(asker, id) then drop(id) end
    if redis.call("HEXISTS", ROOMS, id) == 0 then
      redis.call("DEL", PREFIX .. "ended:" .. id)
      if has(update.ended, id) then
        redis.call("SET", PREFIX .. "ended:" .. id, asker, "PX", math.ceil(lifetimes.end_s * 1000))
      end
    end
  end
  for _, info in ipairs(update.rooms) do
    local older = get(ROOMS, info.id)
    local has_moved = older and older.match == info.match and (older.term or 0) < info.term
    if older and older.node ~= asker and not has_moved then
      table.insert(receipt.taken, info.id)
    else
      if older then unfile(older) end
      file(info, asker, "")
    end
  end
  for _, answered in ipairs(update.answered) do
    if owns(asker, answered[1]) then release(answered[1], answered[2]) end
  end
  for _, mark in ipairs(update.refunded) do set_ticket(mark, false) end
  for _, mark in ipairs(update.spent) do set_ticket(mark, true) end
  for _, id in ipairs(redis.call("ZRANGE", PROMISES, 0, -1)) do
    local order = owns(asker, id) and get(ROOMS, id).order
    if order and order ~= "" then receipt.orders[id] = order end
  end
  if not before or before.stamp ~= update.previous then
    receipt.on_file, receipt.evicts = owned_by(asker), eviction_policy()
  end
  return receipt
end

local function is_alive(address)
  return address and redis.call("ZSCORE", LEASES, address)
end

local function locate(search)
  local room, ends = nil, now + lifetimes.hold_s * 1000
  if search.room ~= "" then room = get(ROOMS, search.room) else room = lobby_for(search) end
  if not room and search.or_ended then
    local last = redis.call("GET", PREFIX .. "ended:" .. search.room)
    if is_alive(last) then return {node = last, room = search.room, ended = true} end
  end
  if not room and search.opening then
    room = file(search.opening, take_load(search), search.order)
    redis.call("ZADD", PROMISES, ends, room.id)
  end
  if not room or not shows(room, search) then return {} end
  if search.pool ~= "" then hold(room.id, search, ends) end
  local promised = is_promised(room.id)
  return {node = room.node, room = room.id, options = room.options, promised = promised, order = room.order}
end

local function place_for(search)
  if search.ticket == "" then return locate(search) end
  local spender = redis.call("GET", PREFIX .. "ticket:" .. search.ticket) or asker
  if spender ~= asker then return {node = is_alive(spender) and spender or ""} end
  local place = locate(search)
  set_ticket(search.ticket, place.node == asker)
  return place
end

local answer = {ListNodes = all_nodes}

function answer.Search(search)
  local place = place_for(search)
  if place.node and place.node ~= "" then place.url = url_of(place.node) end
  return place
end

function answer.FindMember(question)
  local match = redis.call("GET", PREFIX .. "member:" .. question.member)
  if not match then return {} end
  local term, node, url, keys, flags =
    unpack(redis.call("HMGET", PREFIX .. "copy:" .. match, "term", "node", "url", "keys", "flags"))
  if not (term and keys) then return {} end
  return {match = match, term = term, node = node or "", url = url or "", keys = keys, flags = flags or ""}
end

function answer.ListRooms(page)
  local ids = redis.call("ZRANGEBYLEX", PUBLIC, "(" .. page.after, "+", "LIMIT", 0, page.limit)
  for at, id in ipairs(ids) do ids[at] = get(ROOMS, id).listing end
  return ids
end

heal()
expire()
local reply = {receipt = take_update(), answers = {}}
for at, question in ipairs(reply.receipt.on_file and {} or questions) do
  reply.answers[at] = answer[question.kind](question)
end
-- Once the last node has gone, nobody runs `expire`: then all the keys go together.
local last = redis.call("ZRANGE", LEASES, -1, -1, "WITHSCORES")[2]
for at = 1, 10 do redis.call("PEXPIREAT", KEYS[at], math.ceil(last) + 1000) end
return cjson.encode(reply)
