//! One sentence for each workload: who won, and what in the figures explains it.

use harness::load::Request;
use harness::load::rank::FEWEST_ROUNDS;

use super::report::{Entry, Report, Row};
use super::units::{bytes, count, micros, rate, ratio};
use super::workload::Workload;

/// Figures closer than this explain nothing.
const TELLING: f64 = 1.2;

pub fn sentence(report: &Report, section: &[Workload]) -> String {
    let words = match section {
        [workload] if workload.point.is_none() => contest(&report.rows(workload), workload),
        _ => trend(report, section),
    };
    // Only our own words are capitalised: a server's name stays as it was given.
    match words.strip_prefix("stage") {
        Some(rest) => format!("Stage{rest}."),
        None => words + ".",
    }
}

fn speed(entry: &Entry) -> f64 {
    entry.requests_per_second.unwrap_or(0.0)
}

fn contest(rows: &[Row], workload: &Workload) -> String {
    let measured = rows.iter().filter(|row| row.1.requests_per_second.is_some());
    let measured: Vec<Row> = measured.copied().collect();
    let by_speed = |a: &&Row, b: &&Row| speed(a.1).total_cmp(&speed(b.1));
    let (Some(&best), Some(&last)) =
        (measured.iter().max_by(by_speed), measured.iter().min_by(by_speed))
    else {
        return "No server completed this workload".into();
    };
    let top = rate(speed(best.1));
    let winners = measured.iter().filter(|row| row.1.rank == Some(1));
    let winners: Vec<Row> = winners.copied().collect();
    let words = if measured.len() == 1 {
        format!("{} answers {top} requests a second", best.0.short)
    } else if winners.is_empty() {
        format!("It takes {FEWEST_ROUNDS} rounds to tell a lead from chance")
    } else if winners.len() == measured.len() {
        format!("A tie, at up to {top} requests a second: no lead stands out from the noise")
    } else {
        let verb = if winners.len() == 1 { "wins" } else { "tie for first" };
        let gap = match speed(last.1) {
            0.0 if workload.p99_target_us.is_some() => "never meets the target".into(),
            0.0 => "answers nothing in time".into(),
            slow => format!("is {}x slower", ratio(speed(best.1) / slow)),
        };
        let why = cause(best.1, last.1, workload).unwrap_or_default();
        format!("{} {verb}; {} {gap}{why}", list(&winners), last.0.short)
    };
    let aside = match workload.traffic.idle {
        0 => thrift(&winners),
        _ => memory(&measured, workload),
    };
    words + &aside.unwrap_or_default()
}

/// Why `loser` is slower than `winner`.
fn cause(winner: &Entry, loser: &Entry, workload: &Workload) -> Option<String> {
    let (fast_cores, slow_cores) = (winner.server_cpu?, loser.server_cpu?);
    let jobs = workload.traffic.background;
    if let Request::Sleep { micros: job } = jobs.request
        && jobs.connections > 0
        && loser.p50_us? > f64::from(job) / 2.0
        && slow_cores < 0.5
    {
        let wait = micros(loser.p50_us?);
        return Some(format!(", because quick requests wait {wait} behind the jobs"));
    }
    let fast_cost = 1e6 / winner.requests_per_cpu_second?;
    let slow_cost = 1e6 / loser.requests_per_cpu_second?;
    if fast_cores / slow_cores > TELLING.max(slow_cost / fast_cost) {
        let (slow, fast) = (ratio(slow_cores), ratio(fast_cores));
        return Some(format!(", because it keeps {slow} cores busy, not {fast}"));
    }
    if slow_cost < fast_cost * 1.05 {
        return None;
    }
    let more = |figure: fn(&Entry) -> Option<f64>, what| {
        let (slow, fast) = (figure(loser)?, figure(winner)?);
        let telling = slow > fast * TELLING && slow > fast + 0.2;
        telling.then(|| format!("{} {what}, not {}", ratio(slow), ratio(fast)))
    };
    let switches = more(|entry| entry.switches_per_request, "context switches");
    let calls = more(|entry| entry.syscalls_per_request, "system calls");
    let cpu = format!("{} of CPU, not {}", micros(slow_cost), micros(fast_cost));
    let costs = match (calls, switches) {
        (Some(calls), Some(switches)) => format!("{calls}, and {switches}"),
        (Some(extra), None) | (None, Some(extra)) => format!("{cpu}, with {extra}"),
        (None, None) => cpu,
    };
    Some(format!(", because a request costs it {costs}"))
}

/// Where the generator held the winners back, their cost per request still tells them apart.
fn thrift(winners: &[Row]) -> Option<String> {
    let per_cpu = |row: &Row| row.1.requests_per_cpu_second.unwrap_or(0.0);
    let thrifty = winners.iter().max_by(|a, b| per_cpu(a).total_cmp(&per_cpu(b)))?;
    thrifty.1.generator_bound.then(|| {
        let (name, rate) = (&thrifty.0.short, rate(per_cpu(thrifty)));
        format!("; the generator held back {name}, which does {rate} per CPU second")
    })
}

fn memory(rows: &[Row], workload: &Workload) -> Option<String> {
    let most = rows.iter().max_by_key(|row| row.1.rss_bytes)?;
    let least = rows.iter().min_by_key(|row| row.1.rss_bytes)?;
    let (high, low) = (most.1.rss_bytes? as f64, least.1.rss_bytes? as f64);
    let each = |total: f64| bytes(total / workload.traffic.connections() as f64);
    (high > 2.0 * low).then(|| {
        let (hungry, frugal) = (&most.0.short, &least.0.short);
        format!("; a client takes {} in {hungry} and {} in {frugal}", each(high), each(low))
    })
}

/// Which server gains most along a sweep, and which least.
fn trend(report: &Report, points: &[Workload]) -> String {
    let [first, .., last] = points else {
        return "One point makes no curve".into();
    };
    let changes = report.servers.iter().filter_map(|server| {
        let at = |point| report.entry(server, point)?.requests_per_second;
        Some((&server.short, at(last)? / at(first).filter(|&rate| rate > 0.0)?))
    });
    let mut changes: Vec<_> = changes.collect();
    changes.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (from, to) = (count(first.x().unwrap_or(0)), count(last.x().unwrap_or(0)));
    let axis = first.axis().map_or("", |axis| axis.title());
    let span = format!("From {from} to {to} {axis}, the rate is multiplied by");
    match changes[..] {
        [] => "No server completed the whole curve".into(),
        [(name, change)] => format!("{span} {} for {name}", ratio(change)),
        [(worst, least), .., (best, most)] => {
            let (most, least) = (ratio(most), ratio(least));
            format!("{span} {most} at best ({best}) and by {least} at worst ({worst})")
        }
    }
}

/// `stages 3, 6, 7, poll and tokio`
fn list(rows: &[Row]) -> String {
    let (stages, others): (Vec<&str>, Vec<&str>) = (rows.iter().map(|row| row.0.short.as_str()))
        .partition(|name| name.strip_prefix("stage ").is_some_and(|rest| rest.len() == 1));
    let mut names: Vec<String> = stages.iter().map(|name| name.replace("stage ", "")).collect();
    if let Some(first) = names.first_mut() {
        first.insert_str(0, if stages.len() == 1 { "stage " } else { "stages " });
    }
    names.extend(others.into_iter().map(String::from));
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
