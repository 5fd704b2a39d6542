//! Labels, and the selectors that match them. Selectors display as `kubectl -l` takes them.

use std::{fmt, sync::Arc};

use super::{Name, NodeFacts};

/// An object's labels, sorted by key and cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<[(Name, Name)]>);

impl Labels {
    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.0.binary_search_by(|(k, _)| (**k).cmp(key)).ok().map(|i| &self.0[i].1)
    }

    /// Every key and value.
    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.0.iter()
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        pairs.sort();
        Self(pairs.into())
    }
}

/// A test of one label's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    /// It is one of these.
    In(Arc<[Name]>),
    /// It is none of these, or is absent.
    NotIn(Arc<[Name]>),
    /// It is present.
    Exists,
    /// It is absent.
    DoesNotExist,
    /// It is a greater integer.
    Gt(i64),
    /// It is a lesser integer.
    Lt(i64),
}

impl Test {
    fn passes(&self, value: Option<&Name>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|n| n > *bound),
            Self::Lt(bound) => number().is_some_and(|n| n < *bound),
        }
    }
}

/// A label's key, and the test that its value must pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// The key.
    pub key: Name,
    /// The test.
    pub test: Test,
}

impl Requirement {
    /// The label must have exactly this value.
    pub fn equals(key: impl Into<Name>, value: impl Into<Name>) -> Self {
        Self { key: key.into(), test: Test::In([value.into()].into()) }
    }

    /// The one value that passes, if there is only one.
    fn only_value(&self) -> Option<&Name> {
        match &self.test {
            Test::In(values) if values.len() == 1 => values.first(),
            _ => None,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.is_empty() => write!(f, "nothing"),
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0]),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::DoesNotExist => write!(f, "!{key}"),
            Test::Gt(bound) => write!(f, "{key}>{bound}"),
            Test::Lt(bound) => write!(f, "{key}<{bound}"),
        }
    }
}

/// Requirements that must all hold. The default has none, and matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector(Arc<[Requirement]>);

impl LabelSelector {
    /// Matches no labels at all, as a selector that was left out does.
    pub fn nothing() -> Self {
        Self::from_iter([Requirement { key: Name::default(), test: Test::In(Arc::default()) }])
    }

    /// Its requirements.
    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// Whether the labels meet every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.first_unmet(labels).is_none()
    }

    pub(super) fn first_unmet(&self, labels: &Labels) -> Option<&Requirement> {
        self.0.iter().find(|wanted| !wanted.test.passes(labels.get(&wanted.key)))
    }

    /// A label that every match has, by which to file the selector.
    pub(super) fn anchor(&self) -> Option<(Name, Name)> {
        self.0.iter().find_map(|wanted| Some((wanted.key.clone(), wanted.only_value()?.clone())))
    }
}

impl FromIterator<Requirement> for LabelSelector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        Self(requirements.into_iter().collect())
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("any labels") } else { joined(f, self.0.iter(), ",") }
    }
}

/// Requirements of a node that must all hold. A term with none matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    /// Of its labels.
    pub labels: LabelSelector,
    /// Of its name.
    pub name: Vec<Test>,
}

impl NodeTerm {
    pub(super) fn matches(&self, node: &NodeFacts) -> bool {
        !(self.labels.0.is_empty() && self.name.is_empty())
            && self.labels.matches(&node.labels)
            && self.name.iter().all(|test| test.passes(Some(&node.name)))
    }
}

impl fmt::Display for NodeTerm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return f.write_str("an empty term");
        }
        let of_name = |test: &Test| Requirement { key: "metadata.name".into(), test: test.clone() };
        joined(f, self.labels.0.iter().cloned().chain(self.name.iter().map(of_name)), ",")
    }
}

/// Terms of which one must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelector(Arc<[NodeTerm]>);

impl NodeSelector {
    pub(super) fn matches(&self, node: &NodeFacts) -> bool {
        self.0.iter().any(|term| term.matches(node))
    }

    /// A label that every match has, by which to file the selector.
    pub(super) fn anchor(&self) -> Option<(Name, Name)> {
        match &*self.0 {
            [only] => only.labels.anchor(),
            _ => None,
        }
    }
}

impl FromIterator<NodeTerm> for NodeSelector {
    fn from_iter<I: IntoIterator<Item = NodeTerm>>(terms: I) -> Self {
        Self(terms.into_iter().collect())
    }
}

impl fmt::Display for NodeSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        joined(f, self.0.iter(), " or ")
    }
}

fn joined(
    f: &mut fmt::Formatter<'_>,
    parts: impl Iterator<Item = impl fmt::Display>,
    separator: &str,
) -> fmt::Result {
    parts
        .enumerate()
        .try_for_each(|(i, part)| write!(f, "{}{part}", if i == 0 { "" } else { separator }))
}
