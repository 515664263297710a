//! Turns a dependency's panic on users' input into a plain failure, which prints nothing and leaves the screen alone.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static IS_CONTAINED: Cell<bool> = const { Cell::new(false) });

/// `work` must change nothing that outlives it.
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| before_report(|| {}));
    let outer = IS_CONTAINED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(outer);
    result.ok()
}

/// `tidy` runs for each panic that is not contained.
pub fn before_report(tidy: fn()) {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !IS_CONTAINED.get() {
            tidy();
            report(panic);
        }
    }));
}
