//! Tells a failure of ours, such as a full disk, from a caller's mistake.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, ErrorKind};

/// Use it as an error or as the context of one. It is found under any further context.
#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    message: Cow<'static, str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A database is out of reach, or Signalbox is closing.
    Unavailable,
    /// A read or a write failed, or the code panicked.
    Internal,
}

impl Failure {
    pub fn unavailable(message: impl Into<Cow<'static, str>>) -> Self {
        Self { kind: Kind::Unavailable, message: message.into() }
    }

    pub fn internal(message: impl Into<Cow<'static, str>>) -> Self {
        Self { kind: Kind::Internal, message: message.into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// None for a caller's mistake. A task's panic and a full disk need no [`Failure`] to be ours.
pub fn kind_of(error: &anyhow::Error) -> Option<Kind> {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return Some(failure.kind);
    }
    let is_full = |error: &io::Error| {
        use ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem)
    };
    let is_internal = error.chain().any(|cause| {
        cause.is::<tokio::task::JoinError>() || cause.downcast_ref().is_some_and(is_full)
    });
    is_internal.then_some(Kind::Internal)
}

/// For each of several who share one error.
pub fn copy(error: &anyhow::Error) -> anyhow::Error {
    let message = format!("{error:#}");
    match kind_of(error) {
        Some(kind) => Failure { kind, message: message.into() }.into(),
        None => anyhow::Error::msg(message),
    }
}

pub fn is_ours(error: &anyhow::Error) -> bool {
    kind_of(error).is_some()
}

#[cfg(test)]
mod tests {
    use anyhow::{Error, anyhow};

    use super::*;

    #[tokio::test]
    async fn a_failure_is_found_under_any_context() {
        let panic = tokio::spawn(async { panic!("on purpose") }).await.unwrap_err();
        let cases: [(Error, _); 6] = [
            (anyhow!("no such key"), None),
            (io::Error::from(ErrorKind::NotFound).into(), None),
            (io::Error::from(ErrorKind::StorageFull).into(), Some(Kind::Internal)),
            (panic.into(), Some(Kind::Internal)),
            (anyhow!("I/O error").context(Failure::internal("cannot")), Some(Kind::Internal)),
            (Failure::unavailable("closing").into(), Some(Kind::Unavailable)),
        ];
        for (error, kind) in cases {
            let error = error.context("inner").context("outer".to_owned());
            assert_eq!(kind_of(&error), kind, "{error:#}");
        }
    }
}
