"""The Lua that Redis runs. Each script is one round trip, and nothing else happens while it runs.

Each takes the prefix, and one JSON argument. Numbers travel as text, since Lua's are doubles.
"""

UNTRUSTED = "DPA_UNTRUSTED"

_START = """
local prefix, given = ARGV[1], cjson.decode(ARGV[2])
local function call(name, key, ...) return redis.call(name, prefix .. key, ...) end
local function server()
    local info = redis.call('INFO', 'server', 'stats')
    return string.match(info, 'run_id:(%x+)') .. ' ' .. string.match(info, 'evicted_keys:(%d+)')
end
"""

# After a restart, a failover, an eviction or a flush, nothing is believed until it has been restored.
_TRUSTING = f"""{_START}
local restored, generation, change = unpack(call('HMGET', 'about', 'server', 'generation', 'change'))
if not given.restoring and restored ~= server() then return redis.error_reply('{UNTRUSTED} as it is') end
"""

STATUS = f"{_START} return cjson.encode({{server(), call('HGETALL', 'about')}})"

APPLY = f"""{_TRUSTING}
local function above(a, b) return #a > #b or (#a == #b and a > b) end
local found, stands = {{}}, true
for place, guard in ipairs(given.guards) do
    local value = call(unpack(guard, 3)) or ''
    found[place] = value
    if guard[1] == '=' and value ~= guard[2] or guard[1] == '<=' and above(value, guard[2]) then
        stands = false
    end
end
if not stands then return cjson.encode({{found = found}}) end
-- A full Redis refuses a script's first write if it takes memory, and lets all later ones through.
if given.numbered then change = string.format('%d', call('HINCRBY', 'about', 'change', 1)) end
for _, command in ipairs(given.commands) do
    local name, key, member, value = unpack(command)
    if name == 'TOUCH' then
        call('ZADD', key, change or 0, member)
    elseif name == 'RAISE' then
        if above(value, call('HGET', key, member) or '0') then call('HSET', key, member, value) end
    else
        call(unpack(command))
    end
end
return cjson.encode({{generation = generation, change = change or '0'}})
"""

PAST = f"""{_TRUSTING}
local kinds = {{}}
for place, range in ipairs(given.ranges) do
    local events = call('ZREVRANGEBYLEX', given.key, range[1], range[2], 'LIMIT', 0, range[3])
    kinds[place] = '[' .. table.concat(events, ',') .. ']'
end
return '[' .. table.concat(kinds, ',') .. ']'
"""

SPENDS = f"""{_TRUSTING}
local campaigns, buckets = call('ZRANGEBYSCORE', 'changed', given.after, '+inf'), {{}}
local function column(key, accounts, count)
    local fields = {{}}
    for place, account in ipairs(accounts) do fields[place] = account .. count end
    return call('HMGET', key, unpack(fields))
end
for number, bucket in ipairs(given.buckets) do
    local rows = {{}}
    for first = 1, #campaigns, 1000 do
        local accounts, held = {{}}, {{}}
        for place = 1, math.min(1000, #campaigns - first + 1) do
            accounts[place], held[place] = campaigns[first + place - 1] .. bucket, 0
        end
        for _, minute in ipairs(given.minutes) do
            for place, micros in ipairs(call('HMGET', minute, unpack(accounts))) do
                held[place] = held[place] + (micros or 0)
            end
        end
        local today = column(given.today, accounts, 'billed_micros')
        local total = column(given.total, accounts, 'billed_micros')
        local exchange = column(given.today, accounts, 'exchange_micros')
        for place = 1, #accounts do
            rows[#rows + 1] = campaigns[first + place - 1] .. (today[place] or 0) .. ','
                .. (total[place] or 0) .. string.format(',%.0f,', held[place])
                .. (exchange[place] or 0) .. ']'
        end
    end
    buckets[number] = '[' .. table.concat(rows, ',') .. ']'
end
return '["' .. generation .. '",' .. (change or 0) .. ',[' .. table.concat(buckets, ',') .. ']]'
"""

UNSAVED = f"""{_TRUSTING}
local rows = {{}}
for place, member in ipairs(call('ZRANGE', 'unsaved', 0, -1)) do
    local day, account = string.match(member, '^(%S+) (.*)$')
    local row = {{day, string.sub(account, 2, -2)}}
    for _, count in ipairs(given.counts) do
        row[#row + 1] = call('HGET', 'spend:' .. day, account .. count) or '0'
    end
    rows[place] = '[' .. table.concat(row, ',') .. ']'
end
local newest = call('XREVRANGE', 'journal', '+', '-', 'COUNT', 1)[1]
return '["' .. generation .. '",' .. (change or 0) .. ',"' .. (newest and newest[1] or '') .. '",['
    .. table.concat(rows, ',') .. ']]'
"""

JOURNAL = f"""{_TRUSTING}
local events, last = {{}}, ''
for place, entry in ipairs(call(given.command, 'journal', given.first, given.last, 'COUNT', given.count)) do
    events[place], last = entry[2][2], entry[1]
end
return '["' .. last .. '",[' .. table.concat(events, ',') .. ']]'
"""

DROP_UNSWEPT = f"""{_TRUSTING}
for _, key in ipairs(given.keys) do
    for _, member in ipairs(call('ZRANGE', key, 0, -1)) do
        local sweep = cjson.decode(member)[4]
        if sweep ~= cjson.null and sweep < given.sweep then call('ZREM', key, member) end
    end
end
return 'null'
"""
