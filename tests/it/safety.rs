//! Nothing goes out twice or out of bounds, whatever kind of skill sends it.
//!
//! A scenario is written once, as a function of the [`rig::Kind`], and is judged by what the
//! backend holds.

/// A test for each of the kinds named, from each function.
macro_rules! for_kinds {
    ($kinds:tt: $($scenario:ident),+ $(,)?) => {
        $(for_kinds!(@one $scenario $kinds);)+
    };
    (@one $scenario:ident [$($kind:ident),+]) => {
        #[expect(non_snake_case, reason = "each test is named after its kind")]
        mod $scenario {
            $(
                #[test]
                fn $kind() {
                    super::$scenario(super::Kind::$kind);
                }
            )+
        }
    };
}

mod answers;
mod approvals;
mod dispatch;
mod gate;
#[cfg(unix)]
mod interruptions;
mod plans;
pub mod rig;
mod wording;
