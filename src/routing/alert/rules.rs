//! Alert rules, from the config and from the network's action types.

use std::time::Duration;

use rust_decimal::Decimal;
use serde_json::Value;

use super::MANUAL;
use crate::config::{self, Config, RuleSettings, Translated, Written};
use crate::domain::bkn::{Condition, Network, Trigger};
use crate::domain::expr::{Expr, Saying, Scope, Shape, Shapes, Template};
use crate::domain::protocol::{Problem, Severity, text_of};
use crate::support::words::tr;
use crate::support::yaml::Form;

pub struct Rule {
    pub id: String,
    pub object_type: String,
    pub hold: Duration,
    pub overdue: Option<Duration>,
    /// Whatever is done about one of its alerts waits for approval.
    pub requires_approval: bool,
    pub choose: Option<Choose>,
    /// By title. They are for the screen, and decide nothing.
    pub columns: Vec<(String, Expr)>,
    test: Test,
    severity: Grading,
    gauge: Option<(Expr, Expr)>,
}

pub struct Choose {
    pub score: Expr,
    pub because: Option<Saying>,
}

impl Choose {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.because.iter().flat_map(Saying::expressions).chain([&self.score])
    }

    fn read(
        settings: &RuleSettings,
        scope: &Shapes,
        fault: &mut impl FnMut(&Written, String),
    ) -> Option<Self> {
        let written = settings.choose.as_ref()?;
        let mut scope = scope.clone();
        let terms = [
            ("skill", Shape::Text),
            ("cost", Shape::Number),
            ("lead_time", Shape::Number),
            ("option", Shape::Any),
        ];
        let option = Shape::Object(
            terms.into_iter().map(|(name, shape)| (name.to_owned(), shape)).collect(),
        );
        scope.entry("candidate".to_owned()).or_insert(option.clone());
        let score =
            Expr::compile(&written.text, &scope, &Shape::Number).map_err(|why| fault(written, why));
        scope.entry("runner_up".to_owned()).or_insert(option);
        let mut template = |form: &Written| {
            Template::compile(&form.text, &scope).map_err(|why| fault(form, why)).ok()
        };
        let because = settings.because.as_ref().and_then(|form| match form {
            Form::Short(en) => Some(Saying { en: template(en)?, zh: None }),
            Form::Long(Translated { en, zh }) => {
                Some(Saying { zh: zh.as_ref().and_then(&mut template), en: template(en)? })
            }
        });
        Some(Self { score: score.ok()?, because })
    }
}

enum Test {
    Expression(Box<Expr>),
    Trigger(Condition),
}

enum Grading {
    Fixed(Severity),
    Computed(Box<Expr>),
}

pub struct Reading {
    pub severity: Severity,
    pub level: Option<Decimal>,
    pub threshold: Option<Decimal>,
}

impl Rule {
    pub fn all(config: &Config, network: &Network, problems: &mut Vec<Problem>) -> Vec<Self> {
        let mut rules: Vec<Self> = config
            .alerts
            .iter()
            .filter_map(|settings| Self::configured(settings, network, problems))
            .collect();
        super::outside::check(&config.webhooks, network, problems);
        for trigger in &network.triggers {
            if trigger.id == MANUAL || rules.iter().any(|rule| rule.id == trigger.id) {
                let message =
                    tr!("an alert rule already has the id `{id}`; rename one", id = trigger.id);
                problems.push(Problem::error(&trigger.place.file, trigger.place.line, message));
            }
            rules.push(Self::triggered(trigger));
        }
        rules
    }

    fn configured(
        settings: &RuleSettings,
        network: &Network,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let mut fault = |at: &Written, message: String| {
            problems.push(Problem::error(
                config::FILE,
                at.line,
                tr!("rule `{id}`: {message}", id = settings.id, message),
            ))
        };
        if settings.id == MANUAL {
            fault(
                &settings.object_type,
                tr!("this id is kept for alerts that people open; choose another"),
            );
        }
        let object_type = network
            .object_type(&settings.object_type.text)
            .map_err(|error| fault(&settings.object_type, error.to_string()))
            .ok()?;
        let scope = network.scope(object_type);
        let choose = Choose::read(settings, &scope, &mut fault);
        let mut compile = |written: &Written, wanted| {
            Expr::compile(&written.text, &scope, &wanted).map_err(|why| fault(written, why)).ok()
        };
        let when = compile(&settings.when, Shape::Boolean);
        let [level, threshold] = [&settings.level, &settings.threshold]
            .map(|part| compile(part.as_ref()?, Shape::Number));
        let columns = settings.columns.iter();
        let columns = columns
            .filter_map(|(title, written)| Some((title.clone(), compile(written, Shape::Any)?)))
            .collect();
        let severity = match &settings.severity {
            None => Grading::Fixed(Severity::Warning),
            Some(written) => match written.text.trim_matches(['"', '\'']).to_lowercase().parse() {
                Ok(severity) => Grading::Fixed(severity),
                Err(_) => Grading::Computed(compile(written, Shape::Text)?.into()),
            },
        };
        Some(Self {
            id: settings.id.clone(),
            object_type: object_type.id.clone(),
            hold: settings.hold.unwrap_or_default(),
            overdue: settings.overdue,
            requires_approval: false,
            choose,
            columns,
            test: Test::Expression(when?.into()),
            severity,
            gauge: level.zip(threshold),
        })
    }

    fn triggered(trigger: &Trigger) -> Self {
        Self {
            id: trigger.id.clone(),
            object_type: trigger.object_type.clone(),
            hold: Duration::ZERO,
            overdue: None,
            requires_approval: trigger.requires_approval,
            choose: None,
            columns: Vec::new(),
            test: Test::Trigger(trigger.condition.clone()),
            severity: Grading::Fixed(trigger.severity),
            gauge: None,
        }
    }

    pub fn when(&self) -> String {
        match &self.test {
            Test::Expression(when) => when.text().to_owned(),
            Test::Trigger(condition) => condition.to_string(),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let when = if let Test::Expression(when) = &self.test { Some(&**when) } else { None };
        let grade =
            if let Grading::Computed(grade) = &self.severity { Some(&**grade) } else { None };
        let gauge = self.gauge.iter().flat_map(|(level, threshold)| [level, threshold]);
        when.into_iter().chain(grade).chain(gauge)
    }

    pub fn threshold_expression(&self) -> Option<&Expr> {
        self.gauge.as_ref().map(|(_, threshold)| threshold)
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.expressions().any(|expression| expression.mentions(name))
    }

    pub fn may_read(&self, property: &str) -> bool {
        self.expressions().any(|expression| expression.may_read(property))
    }

    /// Whether it is an action type's trigger, and its condition has this property.
    pub fn is_triggered_by(&self, property: &str) -> bool {
        matches!(self.test, Test::Trigger(_)) && self.when().contains(property)
    }

    pub fn reads_clock(&self) -> bool {
        self.expressions().any(Expr::reads_clock)
    }

    /// All that it means, and nothing of where it is written.
    pub fn meaning(&self) -> String {
        let Self { id, object_type, hold, overdue, requires_approval, .. } = self;
        let fixed =
            if let Grading::Fixed(severity) = self.severity { Some(severity) } else { None };
        let choose = self.choose.iter().map(|choose| &choose.score);
        let texts: Vec<&str> = self.expressions().chain(choose).map(Expr::text).collect();
        let timing = (hold, overdue, requires_approval);
        format!("{id} {object_type} {} {texts:?} {fixed:?} {timing:?}", self.when())
    }

    pub fn has_level(&self) -> bool {
        self.gauge.is_some()
    }

    pub fn level_mentions(&self, name: &str) -> bool {
        self.gauge.as_ref().is_some_and(|(level, _)| level.mentions(name))
    }

    pub fn level(&self, scope: &impl Scope) -> Option<Decimal> {
        self.gauge.as_ref().and_then(|(level, _)| level.number(scope).ok())
    }

    pub fn threshold(&self, scope: &impl Scope) -> Option<Decimal> {
        self.gauge.as_ref().and_then(|(_, threshold)| threshold.number(scope).ok())
    }

    /// None if it does not fire. The error says why it cannot tell.
    pub fn judge(&self, scope: &impl Scope) -> Result<Option<Reading>, String> {
        let fires = match (&self.test, scope.named(&self.object_type)) {
            (Test::Expression(when), _) => when.holds(scope).map_err(|why| why.to_string())?,
            (Test::Trigger(condition), Some(Value::Object(row))) => condition
                .holds(row)
                .map_err(|name| tr!("{name} is blank or of the wrong kind", name))?,
            (Test::Trigger(_), _) => false,
        };
        // An alert that fires is never lost over its trimmings.
        let severity = || match &self.severity {
            Grading::Fixed(severity) => *severity,
            Grading::Computed(grade) => grade
                .value(scope)
                .ok()
                .and_then(|value| text_of(&value).to_lowercase().parse().ok())
                .unwrap_or(Severity::Warning),
        };
        Ok(fires.then(|| Reading {
            severity: severity(),
            level: self.level(scope),
            threshold: self.threshold(scope),
        }))
    }
}
