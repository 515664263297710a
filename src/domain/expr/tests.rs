use serde_json::{Value, json};

use super::*;

fn object<const N: usize>(fields: [(&str, Shape); N]) -> Shapes {
    fields.map(|(name, shape)| (name.to_owned(), shape)).into()
}

fn compile(text: &str) -> Expr {
    let row = object([
        ("stock", Shape::Number),
        ("on order", Shape::Number),
        ("name", Shape::Text),
        ("active", Shape::Boolean),
        ("due", Shape::Any),
    ]);
    let offer = object([("price", Shape::Number), ("_reserved", Shape::Number)]);
    let scope = object([
        ("part", Shape::Object(row)),
        ("offers", Shape::List(Box::new(Shape::Object(offer)))),
        ("steps", Shape::Any),
    ]);
    Expr::compile(text, &scope, &Shape::Any).unwrap_or_else(|why| panic!("{text}: {why}"))
}

#[test]
fn only_what_is_read_is_mentioned() {
    let all = ["stock", "on order", "name", "offers", "price"];
    for (text, mentioned) in [
        ("part.name == 'stock' or part.name == `price`", "name"),
        ("part['on order']", "on order"),
        ("{stock: 1, price: part.name}", "name"),
        ("`${part.stock}`", "stock"),
        ("offers[0].price", "offers,price"),
        ("len(offers)", "offers"),
        ("{row: part}", "stock,on order,name"),
        ("part[steps.field]", "stock,on order,name"),
        ("keys($root)", "stock,on order,name,offers,price"),
    ] {
        let expression = compile(text);
        let found: Vec<_> = all.into_iter().filter(|name| expression.mentions(name)).collect();
        assert_eq!(found.join(","), mentioned, "{text}");
    }
    assert!(!compile("offers[0].price").may_read("stock"));
    assert!(compile("offers[0]").may_read("price"));
    assert!(!compile("part.name == 'd(now)'").reads_clock());
    assert!(compile("d(part.due) < d()").reads_clock());
}

#[test]
fn a_path_is_read_by_name_or_inside_a_whole() {
    for (text, is_read) in [
        ("steps.create.id", true),
        ("steps['create'] != null", true),
        ("$root.steps.create", true),
        ("{all: steps}", true),
        ("steps[part.name]", true),
        ("map([steps], #.create.id)", true),
        ("steps.quote.create", false),
        ("steps != null", false),
        ("'steps.create'", false),
    ] {
        assert_eq!(compile(text).reads_path(&["steps", "create"]), is_read, "{text}");
    }
}

#[test]
fn values_and_reasons_follow_the_tree() {
    let part =
        json!({"stock": 5, "on order": null, "name": "螺栓", "active": "yes", "due": "soon"});
    let scope = json!({"part": part});
    let scope = scope.as_object().unwrap();
    for (text, filled) in [
        ("part.stock -\n  (part['on order'] ?? 0)", "5 - (null ?? 0)"),
        ("'库存 part.stock' + part.name", "'库存 part.stock' + \"螺栓\""),
        ("map(offers as part, part.price)", "map(offers as part, part.price)"),
        ("part.name[part.stock:part['stock']]", "\"螺栓\"[5:5]"),
    ] {
        assert_eq!(compile(text).with_values(scope), filled);
    }
    for (text, why) in [
        ("part.stock - part['on order']", "part['on order'] is blank"),
        ("part['active'] != false", "part['active'] is neither true nor false"),
        (
            "null == part['on order'] and d( part.due ) < d()",
            "part.due is `soon`, which is no date",
        ),
    ] {
        assert_eq!(compile(text).value(scope).unwrap_err().to_string(), why);
    }
}

#[test]
fn long_expressions_compile() {
    compile(&format!("1{}", "+1".repeat(300)));
    compile(&format!("steps{}", ".a".repeat(300)));
    compile(&(0..40).fold("steps".to_owned(), |list, _| format!("map({list}, #.a ?? #.b)")));
}

fn random_value(random: &mut fastrand::Rng, depth: usize) -> Value {
    match random.usize(..if depth == 0 { 3 } else { 9 }) {
        0 => Value::Null,
        1 => json!(random.i32(0..3)),
        2 => json!(random.choice(["a", "b"]).unwrap()),
        3..=5 => (0..random.usize(..3)).map(|_| random_value(random, depth - 1)).collect(),
        _ => ["a", "b"].map(|name| (name, random_value(random, depth - 1))).into_iter().collect(),
    }
}

fn random_expression(random: &mut fastrand::Rng, depth: usize, in_loop: bool) -> String {
    const FORMS: &str = "@.a|@.b|@['a']|@[0]|@[@]|@[0:0]|@[len(@) - 1]|(@ ?? @)|[@, @]|{k: @}|len(@)|\
        flatten(@)|values({k: @})|len(keys(@))|(@ == null)|(null in @)|(@ in @)|(@ == @ ? @ : @)|\
        (@ + @)|map(@, %)|flatMap(@, %)|filter(@, % != null)|count(@, % == 1)|map(@ as y, %)|type(@)";
    if depth == 0 {
        let leaves = ["x", "y", "x.a", "y.b", "$root.x", "$root", "#", "#.a", "#.b"];
        return leaves[random.usize(..if in_loop { 9 } else { 6 })].to_owned();
    }
    let form = random.choice(FORMS.split('|').collect::<Vec<_>>()).unwrap();
    let fill = |letter| match letter {
        '@' | '%' => {
            let depth = random.usize(..depth);
            random_expression(random, depth, in_loop || letter == '%')
        }
        _ => letter.to_string(),
    };
    form.chars().map(fill).collect()
}

#[test]
fn what_is_left_out_of_the_scope_changes_no_value() {
    let (random, mut with_value) = (&mut fastrand::Rng::with_seed(25), 0);
    let shapes = object([("x", Shape::Any), ("y", Shape::Any)]);
    for _ in 0..3000 {
        let text = random_expression(random, 3, false);
        let Ok(expression) = Expr::compile(&text, &shapes, &Shape::Any) else { continue };
        for _ in 0..10 {
            let scope = json!({"x": random_value(random, 4), "y": random_value(random, 4)});
            let wanted = expression.compiled.evaluate(variable(&scope)).ok().map(Value::from);
            assert_eq!(expression.value(scope.as_object().unwrap()).ok(), wanted, "{text} {scope}");
            with_value += usize::from(wanted.is_some_and(|value| !value.is_null()));
        }
    }
    assert!(with_value > 3000, "{with_value}");
}

#[test]
fn an_echo_that_is_not_read_is_not_converted() {
    let scope = json!({"steps": {"number": "PO-1", "lines": [{"sku": "A"}]}, "part": {}});
    let names = compile("steps.number != ''").reached.names(scope.as_object().unwrap(), &[]);
    assert_eq!(Variable::from_object(names).to_value(), json!({"steps": {"number": "PO-1"}}));
}
