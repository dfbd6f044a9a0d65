# The verdict of bench/soak. The input is the access log.

def total: [.[]] | add // 0;

def tally(entries): reduce entries as [$route, $outcome, $count] ({}; .[$route][$outcome] += $count);

def logged_outcome:
    if .reason == "ok" then (if .status < 400 then "ok" else "\(.status)" end)
    elif .reason == "client_left" then "left"
    elif .phase == "body" and .status == 200 then "cut"
    else .reason end;

def seen_outcome: if . == "response cut" or . == "connection lost" then "cut" else sub("^[0-9]+ "; "") end;

def metric(prefix): [$metrics | split("\n")[] | select(startswith("curfew_" + prefix)) | split(" ")[-1] | tonumber];

def median: sort[length / 2 | floor];

# The first quarter is warm-up.
def trend(name): $samples | map(.[name]) | (length / 4 | floor) as $quarter
    | [(.[$quarter:2 * $quarter] | median), (.[-$quarter:] | median)];

# A client that leaves just then may not have sent its request, or may miss an answer that was on its way.
def agree_but_for_races($seen; $logged):
    ($logged | total) as $lines | ($seen | total) as $requests
    | $lines <= $requests and $lines >= $requests - $seen.left / 10
    and all($seen | del(.left) | to_entries[]; .value <= $logged[.key]);

tally(inputs | [.route // "none", logged_outcome, 1]) as $logged
| tally($clients[] | .route as $route | .outcomes | to_entries[] | select(.value > 0)
        | [$route, (.key | seen_outcome), .value]) as $seen
| ($logged | map(total) | total) as $lines
| trend("resident_kib") as [$early_kib, $late_kib]
| trend("descriptors") as [$early_descriptors, $late_descriptors]
| [
    ($seen + $logged | keys[] as $route | [
        if $route == "racing" then agree_but_for_races($seen[$route]; $logged[$route])
        else $seen[$route] == $logged[$route] end,
        "\($route): clients saw \($seen[$route])"
        + if $seen[$route] == $logged[$route] then ", as logged" else ", the log has \($logged[$route])" end]),
    [all($seen["steady", "handshakes", "tunnels", "retried"]; keys == ["ok"]),
     "no request failed that had a living server or a fallback"],
    [$seen.streams.cut > 0, "killing upstreams cut responses"],
    (metric("requests_total") | total | [. == $lines, "\($lines) lines in the log, \(.) requests in the metrics"]),
    (metric("requests_in_flight", "upstream_in_flight", "upstream_queued", "server_in_flight") | total
     | [. == 0, "\(.) in flight or queued at the end"]),
    (metric("reloads_total") | [sort == [0, $rounds], "\(total) reloads in \($rounds) rounds, each killing a server"]),
    [$late_kib <= $early_kib * 1.05 + 512,
     "median memory: \($early_kib) KiB in the second quarter, \($late_kib) KiB in the last"],
    [$late_descriptors <= $early_descriptors * 1.25,
     "median descriptors: \($early_descriptors) in the second quarter, \($late_descriptors) in the last"]
]
| (.[] | "\(if .[0] then "pass" else "FAIL" end)  \(.[1])"),
  "curfew used \(metric("cpu_seconds_total")[0] | round) s of CPU",
  if all(.[0]) then "The soak passed." else "" | halt_error(1) end
