//! A contract's `brings`, and the ways in which its order can be changed afterwards.

use std::collections::BTreeSet;

use super::http::HttpKeys;
use super::mail::MailKeys;
use super::{Action, Contract, Input};
use crate::domain::expr::{Expr, Shape, Shapes, WrittenExpr};
use crate::domain::protocol::ChangeKind;
use crate::support::words::tr;
use crate::support::yaml::{Later, section};

/// The names of an instance that the engine adds: the sum of its awaited orders, and the next to come.
pub const AWAITED: &str = "_awaited";
pub const NEXT_ORDER: &str = "_next_order";

pub struct Brings {
    pub qty: Expr,
    pub number: Option<Expr>,
    /// With none, it is due after its `lead_time`.
    pub due: Option<Expr>,
    pub supplier: Option<Expr>,
    /// With none, the alert rule's `level` stands for it.
    pub stock: Option<Expr>,
    pub on_order: Option<Expr>,
    pub daily_use: Option<Expr>,
    pub lasts: Option<Expr>,
    pub left: Option<Expr>,
    pub rushes: Option<Expr>,
}

impl Brings {
    /// But for `supplier`, which is a word for people and decides nothing.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let Self { qty, number, due, supplier: _, stock, on_order, daily_use, lasts, left, rushes } =
            self;
        let optional = [number, due, stock, on_order, daily_use, lasts, left, rushes];
        optional.into_iter().flatten().chain([qty])
    }

    /// For a contract that does not say: its first quantity, if it has one or a `seen`.
    pub(super) fn inferred(contract: &Contract, scope: &Shapes) -> Option<Self> {
        let object_type = contract.object_type.as_ref()?;
        let follow = contract.follow.as_ref();
        let seen = follow.and_then(|follow| follow.seen.as_ref());
        let is_named_so = |input: &&Input| {
            input.kind.is_number() && ["qty", "quantity"].contains(&&*input.name.to_lowercase())
        };
        let input = contract.inputs.iter().find(is_named_so);
        let input = input.or(contract.inputs.iter().find(|input| contract.is_amount(input)));
        let qty = input.map(|input| format!("inputs.{}", input.name));
        let qty = qty.or(contract.estimates().next().cloned()).or(seen.map(|_| "0".to_owned()))?;
        let compile = |text: &str| Expr::compile(text, scope, &Shape::Any).ok();
        // Stock on order is the one figure that `seen` watches, and that `again` reads too.
        let paths = seen.into_iter().flat_map(Expr::written_paths);
        let watched = paths.filter_map(|path| match &path.names[..] {
            [top, name] if top == object_type => Some(name),
            _ => None,
        });
        let again = follow.and_then(|follow| follow.again.as_ref());
        let on_order = match Vec::from_iter(BTreeSet::from_iter(watched))[..] {
            [name] if again.is_some_and(|again| again.mentions(name)) => {
                compile(&format!("{object_type}.{name}"))
            }
            _ => None,
        };
        let (number, due, supplier, stock, daily_use, lasts, left, rushes) = Default::default();
        let qty = compile(&qty).filter(|_| contract.backend.is_some() || contract.is_planned())?;
        Some(Self { qty, number, due, supplier, stock, on_order, daily_use, lasts, left, rushes })
    }
}

section! {
    pub struct BringsKeys<'d> {
        /// How much. With none, the action is no order.
        qty: Option<WrittenExpr<'d>>,
        /// The order's number. It may read `result`.
        number: Option<WrittenExpr<'d>>,
        /// The date on which it is due. By default, after its `lead_time`.
        due: Option<WrittenExpr<'d>>,
        supplier: Option<WrittenExpr<'d>>,
        /// The figures in which the data shows it.
        stock: Option<WrittenExpr<'d>>,
        on_order: Option<WrittenExpr<'d>>,
        /// For telling whether the part runs out first.
        daily_use: Option<WrittenExpr<'d>>,
        /// The days until it runs out. Where this is not blank, it counts in place of `daily_use`.
        lasts: Option<WrittenExpr<'d>>,
        /// What is still to come, where the source has the order as a row. It may read `order`.
        left: Option<WrittenExpr<'d>>,
        /// Holds if the action also makes the part's next order come sooner.
        rushes: Option<WrittenExpr<'d>>,
    }
}

impl BringsKeys<'_> {
    /// The first scope is the data's, the second the reply's, and the third that of `follow`.
    pub fn compile(self, [of_data, of_reply, later]: [&Shapes; 3]) -> Option<Brings> {
        let compile = |written: Option<WrittenExpr>, scope, shape| written?.compile(scope, &shape);
        Some(Brings {
            number: compile(self.number, of_reply, Shape::Any),
            due: compile(self.due, of_reply, Shape::Any),
            supplier: compile(self.supplier, of_reply, Shape::Any),
            stock: compile(self.stock, of_data, Shape::Number),
            on_order: compile(self.on_order, of_data, Shape::Number),
            daily_use: compile(self.daily_use, of_data, Shape::Number),
            lasts: compile(self.lasts, of_data, Shape::Number),
            left: compile(self.left, later, Shape::Number),
            rushes: compile(self.rushes, of_reply, Shape::Boolean),
            qty: compile(self.qty, of_reply, Shape::Number)?,
        })
    }
}

/// What `order` holds, in `follow` and in the steps of a change.
pub fn order_shape() -> Shape {
    let texts = ["number", "due", "reason"].map(|name| (name, Shape::Text));
    let others = [("qty", Shape::Number), ("left", Shape::Number), ("result", Shape::Any)];
    let names = texts.into_iter().chain(others);
    Shape::Object(names.map(|(name, shape)| (name.to_owned(), shape)).collect())
}

section! {
    pub struct ChangeKeys<'d> {
        http: Option<HttpKeys<'d>>,
        mail: Option<MailKeys<'d>>,
        /// Conditions on `result`.
        checks: Vec<WrittenExpr<'d>> = Vec::new(),
    }
}

/// The steps of a change, as a contract of their own that the machine can carry out.
pub fn change<'d>(
    kind: ChangeKind,
    node: &Later<'d, ChangeKeys<'d>>,
    parent: &Contract,
    mut scope: Shapes,
    inputs: &Shapes,
) -> Option<(ChangeKind, Contract)> {
    let ChangeKeys { http, mail, checks } = node.value()?;
    let steps = match (http.map(|http| http.steps(&mut scope, inputs)), mail) {
        (Some(steps), None) => steps?,
        (None, Some(mail)) => vec![mail.step(&mut scope)?],
        _ => {
            node.problem(tr!("`{kind}` needs either `http` or `mail`", kind));
            return None;
        }
    };
    let names_its_line = steps.iter().any(|step| {
        step.body.as_ref().is_none_or(|body| body.reads_path(&["inputs"]))
            || step.result.iter().any(|result| result.reads_path(&["inputs"]))
            || inputs.keys().any(|name| step.path.reads_input(name))
    });
    if parent.group.is_some() && kind != ChangeKind::Chase && !names_its_line {
        node.problem(tr!(
            "`{kind}` is for one line of a shared order, so it must name that line by its `inputs`",
            kind
        ));
    }
    scope.insert("result".to_owned(), Shape::Any);
    let checks = checks.iter().filter_map(|check| check.compile(&scope, &Shape::Boolean)).collect();
    let backend = Some(steps[0].backend.clone());
    Some((kind, Contract { backend, checks, ..Contract::of(Action::Http(steps)) }))
}
