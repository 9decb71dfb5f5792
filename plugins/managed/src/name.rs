//! The name of a node pool's copy: as much of the first pool's name as fits, and the start of the target's revision.

/// What a service allows in the name of a node pool.
#[derive(Clone, Copy)]
pub struct NameRules {
    pub max_chars: usize,
    pub separator: &'static str,
    /// How many digits of the revision a name gets.
    pub digits: usize,
}

impl NameRules {
    /// How the name of every copy of `origin` starts.
    pub fn prefix(self, origin: &str) -> String {
        let base: String = origin.chars().take(self.max_chars - self.separator.len() - self.digits).collect();
        format!("{}{}", base.trim_end_matches(['-', '_']), self.separator)
    }

    /// Returns the first name for this revision that is free. A short name may be another revision's, or another pool's.
    pub fn for_copy(self, origin: &str, revision: &str, taken: &[String]) -> Option<String> {
        let starts = 0..=revision.len().checked_sub(self.digits)?;
        let mut names = starts.filter_map(|at| Some(self.prefix(origin) + revision.get(at..at + self.digits)?));
        names.find(|name| !taken.iter().any(|other| other.eq_ignore_ascii_case(name)))
    }
}
