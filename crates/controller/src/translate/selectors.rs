//! Label selectors and node selectors.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1 as meta};
use kerf_placement::constraints::{LabelSelector, NodeSelector, NodeTerm, Requirement, Test};

use super::Translator;

impl Translator {
    /// A selector that was left out matches nothing.
    pub fn selector(&mut self, selector: Option<&meta::LabelSelector>) -> LabelSelector {
        let Some(selector) = selector else { return LabelSelector::nothing() };
        let mut requirements = self.equalities(&selector.match_labels);
        for each in selector.match_expressions.iter().flatten() {
            requirements.push(self.requirement(&each.key, &each.operator, &each.values));
        }
        requirements.into_iter().collect()
    }

    pub(super) fn equalities(&mut self, of: &Option<BTreeMap<String, String>>) -> Vec<Requirement> {
        let pairs = of.iter().flatten();
        pairs.map(|(key, value)| Requirement::equals(self.name(key), self.name(value))).collect()
    }

    pub(super) fn node_selector(&mut self, selector: &core::NodeSelector) -> NodeSelector {
        selector.node_selector_terms.iter().map(|term| self.node_term(term)).collect()
    }

    pub(super) fn node_term(&mut self, term: &core::NodeSelectorTerm) -> NodeTerm {
        let labels = (term.match_expressions.iter().flatten())
            .map(|each| self.requirement(&each.key, &each.operator, &each.values))
            .collect();
        let name = (term.match_fields.iter().flatten())
            .map(|each| match each.key.as_str() {
                "metadata.name" => self.test(&each.operator, &each.values),
                other => self.never("the matchFields key", other),
            })
            .collect();
        NodeTerm { labels, name }
    }

    fn requirement(&mut self, key: &str, op: &str, values: &Option<Vec<String>>) -> Requirement {
        Requirement { key: self.name(key), test: self.test(op, values) }
    }

    fn test(&mut self, operator: &str, values: &Option<Vec<String>>) -> Test {
        let bound = || values.as_ref()?.first()?.parse().ok();
        match operator {
            "In" => Test::In(self.names(values)),
            "NotIn" => Test::NotIn(self.names(values)),
            "Exists" => Test::Exists,
            "DoesNotExist" => Test::DoesNotExist,
            // The API server admits a bound that is not a number. It matches no node.
            "Gt" => bound().map_or_else(|| Test::In([].into()), Test::Gt),
            "Lt" => bound().map_or_else(|| Test::In([].into()), Test::Lt),
            other => self.never("the selector operator", other),
        }
    }

    fn never(&mut self, field: &str, value: &str) -> Test {
        self.unknown(field, value);
        Test::In([].into())
    }
}
