//! The config's `projection`, and how it is checked against the network.

use std::time::Duration;

use super::{FILE, Written};
use crate::domain::bkn::{AHEAD, Network, ObjectType, Projection, Rows};
use crate::domain::expr::{Expr, Shape, Shapes, WrittenExpr};
use crate::domain::projection::MAX_HORIZON;
use crate::domain::protocol::Problem;
use crate::support::words::tr;
use crate::support::yaml::section;

const DAY: Duration = Duration::from_hours(24);

section! {
    pub struct ProjectionSettings {
        /// The type that has stock.
        pub object_type: Written,
        /// An expression for the stock.
        #[key(schema = WrittenExpr::schema())]
        on_hand: Written,
        /// The level to stay at or above. Default: `0`.
        #[key(schema = WrittenExpr::schema())]
        floor: Option<Written>,
        /// The calendar days that an order takes, rounded up. Default: `0`.
        #[key(schema = WrittenExpr::schema())]
        lead_time: Option<Written>,
        /// Steady use from tomorrow on, beside the dated demand. Default: `0`.
        #[key(schema = WrittenExpr::schema())]
        daily_use: Option<Written>,
        /// How far to look ahead. Today is day 0, and the last day counts.
        horizon: Duration = 90 * DAY,
        /// A list of what will come in.
        supply: Vec<DatedKeys> = Vec::new(),
        /// A list of what will go out.
        demand: Vec<DatedKeys> = Vec::new(),
        /// The bill of materials.
        components: Option<ComponentKeys>,
    }
}

section! {
    struct DatedKeys {
        /// Related rows, each of which the other keys read as `#`.
        rows: Option<Written>,
        /// A row's quantity, or a total if there are no `rows`.
        #[key(schema = WrittenExpr::schema())]
        qty: Written,
        /// When it is due. A date in the past counts as today. Default: today.
        date: Option<Written>,
        /// What people call a row, such as an order's number. Default: its key.
        name: Option<Written>,
        /// Who delivers it.
        supplier: Option<Written>,
    }
}

section! {
    struct ComponentKeys {
        /// The related parts that one is made of.
        rows: Written,
        /// How many of `#` one takes.
        #[key(schema = WrittenExpr::schema())]
        per: Written,
    }
}

impl ProjectionSettings {
    /// None if it adds to `problems`.
    pub fn compile(&self, network: &Network, problems: &mut Vec<Problem>) -> Option<Projection> {
        let before = problems.len();
        let found = network.object_type(&self.object_type.text);
        let object_type = found.map_err(|why| problems.push(fault(&self.object_type, why))).ok()?;
        let mut scope = network.scope(object_type);
        scope.retain(|name, _| {
            name != "alert" && (name != AHEAD || !network.has_ahead(&object_type.id))
        });
        let mut compiler = Compiler { network, object_type, scope, problems };
        let horizon = (self.horizon.as_secs() / DAY.as_secs()) as usize;
        if !(1..=MAX_HORIZON).contains(&horizon) {
            let why = tr!("`horizon` is from 1d to {limit}d", limit = MAX_HORIZON);
            compiler.problems.push(fault(&self.object_type, why));
        }
        let mut number =
            |figure: Option<&Written>| compiler.compile(figure?, &figure?.text, Shape::Number);
        let on_hand = number(Some(&self.on_hand));
        let [floor, lead_time, daily_use] =
            [&self.floor, &self.lead_time, &self.daily_use].map(|figure| number(figure.as_ref()));
        let [supply, demand] = [&self.supply, &self.demand]
            .map(|lists| lists.iter().filter_map(|keys| compiler.rows(keys)).collect());
        let components = self.components.as_ref().and_then(|keys| compiler.components(keys));
        let (object_type, on_hand) =
            (object_type.id.clone(), on_hand.filter(|_| problems.len() == before)?);
        let anything = Shapes::from([(AHEAD.to_owned(), Shape::Any)]);
        let on_order = Expr::compile("ahead.on_order", &anything, &Shape::Any).ok()?;
        Some(Projection {
            on_order,
            object_type,
            on_hand,
            floor,
            lead_time,
            daily_use,
            horizon,
            supply,
            demand,
            components,
        })
    }
}

fn fault(at: &Written, why: impl std::fmt::Display) -> Problem {
    Problem::error(FILE, at.line, tr!("projection: {why}", why))
}

struct Compiler<'c> {
    network: &'c Network,
    object_type: &'c ObjectType,
    scope: Shapes,
    problems: &'c mut Vec<Problem>,
}

impl<'c> Compiler<'c> {
    fn compile(&mut self, at: &Written, text: &str, wanted: Shape) -> Option<Expr> {
        let compiled = Expr::compile(text, &self.scope, &wanted);
        compiled.map_err(|why| self.problems.push(fault(at, why))).ok()
    }

    /// The type of the rows that an expression gives.
    fn type_of(&mut self, rows: &Written) -> Option<&'c ObjectType> {
        let list = self.compile(rows, &rows.text, Shape::Any)?;
        let hops = self.network.hops(&self.object_type.id).into_iter();
        let mut hops = hops.filter(|hop| list.mentions(&hop.relation.id));
        let hop = hops.find(|hop| self.scope.get(&hop.relation.id) == Some(list.yields()));
        let found = hop.and_then(|hop| self.network.object_types.get(&hop.far().object_type));
        if found.is_none() {
            let why =
                tr!("`rows` must give related rows, as a relation's name does, or `filter` of one");
            self.problems.push(fault(rows, why));
        }
        found
    }

    /// One expression for all the cells of all the rows, as each evaluation has a cost of its own.
    fn rows(&mut self, DatedKeys { rows, qty, date, name, supplier }: &DatedKeys) -> Option<Rows> {
        let of = match rows {
            Some(rows) => Some(self.type_of(rows)?),
            None => None,
        };
        let for_each = |cells: &str| match rows {
            Some(rows) => format!("map({}, {cells})", rows.text),
            None => format!("[{cells}]"),
        };
        let (mut cells, mut is_sound) = (Vec::new(), true);
        for (place, cell) in
            [Some(qty), date.as_ref(), name.as_ref(), supplier.as_ref()].into_iter().enumerate()
        {
            cells.push(cell.map_or("null".to_owned(), |cell| format!("({})", cell.text)));
            let Some(cell) = cell else { continue };
            if rows.is_none() && cell.text.contains("#.") {
                self.problems.push(fault(cell, tr!("`#` stands for a row, so it needs `rows`")));
            }
            let alone = self.compile(cell, &for_each(&cell.text), Shape::Any);
            let wrong = match (place, alone.as_ref().map(Expr::yields)) {
                (0, Some(Shape::List(item))) if !matches!(**item, Shape::Number | Shape::Any) => {
                    Some(tr!("a number"))
                }
                (1, Some(Shape::List(item))) if !matches!(**item, Shape::Text | Shape::Any) => {
                    Some(tr!("a date"))
                }
                _ => None,
            };
            self.problems.extend(wrong.map(|kind| {
                fault(cell, tr!("`{expression}` must give {kind}", expression = cell.text, kind))
            }));
            is_sound &= alone.is_some();
        }
        cells.extend(of.iter().flat_map(|of| &of.keys).map(|key| format!("#[{key:?}]")));
        let cells = for_each(&format!("[{}]", cells.join(", ")));
        Some(Rows {
            cells: self.compile(Some(qty).filter(|_| is_sound)?, &cells, Shape::Any)?,
            qty: qty.text.clone(),
            date: date.as_ref().map(|date| date.text.clone()),
            of: of.map(|of| of.id.clone()),
        })
    }

    fn components(&mut self, ComponentKeys { rows, per }: &ComponentKeys) -> Option<Rows> {
        let (date, name, supplier) = Default::default();
        let lines = self.rows(&DatedKeys {
            rows: Some(rows.clone()),
            qty: per.clone(),
            date,
            name,
            supplier,
        })?;
        if lines.of.as_ref() != Some(&self.object_type.id) {
            let why = tr!("components must be of the type `{id}` too", id = self.object_type.id);
            self.problems.push(fault(rows, why));
        }
        Some(lines)
    }
}
