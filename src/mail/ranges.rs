//! Sets of a machine's change numbers.

use serde::{Deserialize, Serialize};

/// The numbers above the first, up to and including the second.
pub type Range = (i64, i64);

/// The ranges are in order, and no two touch. With nothing missed, a machine's numbers are one range.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Range>")]
pub struct Ranges(Vec<Range>);

impl From<Vec<Range>> for Ranges {
    fn from(mut given: Vec<Range>) -> Self {
        given.retain(|(after, through)| 0 <= *after && after < through);
        given.sort_unstable();
        let mut joined: Vec<Range> = Vec::new();
        for (after, through) in given {
            match joined.last_mut() {
                Some(last) if after <= last.1 => last.1 = last.1.max(through),
                _ => joined.push((after, through)),
            }
        }
        Self(joined)
    }
}

impl From<Range> for Ranges {
    fn from(range: Range) -> Self {
        vec![range].into()
    }
}

impl std::ops::Deref for Ranges {
    type Target = [Range];

    fn deref(&self) -> &[Range] {
        &self.0
    }
}

impl Ranges {
    pub fn has(&self, n: i64) -> bool {
        let at = self.partition_point(|(_, through)| *through < n);
        self.get(at).is_some_and(|(after, _)| *after < n)
    }

    /// The highest number, or 0.
    pub fn highest(&self) -> i64 {
        self.last().map_or(0, |(_, through)| *through)
    }

    pub fn with(&self, other: &Self) -> Self {
        [&self[..], other].concat().into()
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for &(mut after, through) in self.iter() {
            let first = other.partition_point(|cut| cut.1 <= after);
            for cut in other[first..].iter().take_while(|cut| cut.0 < through) {
                left.push((after, cut.0));
                after = cut.1;
            }
            left.push((after, through));
        }
        left.into()
    }

    /// Leaves out the ranges between the first `count` and the last.
    pub fn shortened(mut self, count: usize) -> Self {
        if self.len() > count {
            self.0.drain(count..self.len() - 1);
        }
        self
    }
}
