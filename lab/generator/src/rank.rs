//! The tie rule: which differences between servers are real enough to report.

/// A lead smaller than this is a tie, however steady: it would not survive a change of machine.
const MARGIN: f64 = 1.05;
/// Standard deviations of the Mann-Whitney statistic that chance exceeds one time in twenty.
const CONFIDENCE: f64 = 1.96;
/// With fewer rounds than this, no difference can be told from chance.
pub const FEWEST_ROUNDS: usize = 3;

/// The middle value, which one round that is far off cannot move. `None` if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

/// Whether the rounds of `a` are higher than those of `b`, by more than the margin and by more than
/// chance explains. This is the Mann-Whitney test, which assumes nothing about the noise.
pub fn beats(a: &[f64], b: &[f64]) -> bool {
    let upsets = |a: &f64| b.iter().filter(|&b| b * MARGIN >= *a).count();
    let upsets: usize = a.iter().map(upsets).sum();
    let pairs = (a.len() * b.len()) as f64;
    let deviation = (pairs * (a.len() + b.len() + 1) as f64 / 12.0).sqrt();
    (upsets as f64) < pairs / 2.0 - CONFIDENCE * deviation
}

/// The rank of each server, from its rounds; higher figures are better. Tied servers share a rank.
///
/// Ties do not chain: A may tie with B, and B with C, although A beats C. Such a group is cut at its
/// widest gap, which is the place least likely to part two equals.
pub fn ranks(servers: &[Vec<f64>]) -> Vec<usize> {
    let middle = |server: usize| median(servers[server].iter().copied()).unwrap_or(0.0);
    let mut order: Vec<usize> = (0..servers.len()).collect();
    order.sort_by(|&a, &b| middle(b).total_cmp(&middle(a)));

    let mut ranks = vec![0; servers.len()];
    let mut groups = vec![(1, &order[..])];
    while let Some((rank, group)) = groups.pop() {
        let beats_another = |&a: &usize| group.iter().any(|&b| beats(&servers[a], &servers[b]));
        let gap = |cut: usize| middle(group[cut - 1]) / middle(group[cut]).max(f64::MIN_POSITIVE);
        match (1..group.len()).max_by(|&a, &b| gap(a).total_cmp(&gap(b))) {
            Some(cut) if group.iter().any(beats_another) => {
                groups.extend([(rank, &group[..cut]), (rank + cut, &group[cut..])]);
            }
            _ => group.iter().for_each(|&server| ranks[server] = rank),
        }
    }
    ranks
}
