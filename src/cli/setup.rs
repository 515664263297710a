//! The commands that need no open workspace: `init`, `check`, `demo` and `mock`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::arguments::Mock;
use super::output::{Output, as_warning, padded};
use crate::action::mock;
use crate::domain::protocol::{DraftOptions, Problem, Selection, Target, ask};
use crate::engine::client::{Client, Options};
use crate::support::words::tr;
use crate::{config, console, demo};

pub fn init(folder: &Path, out: &Output) -> Result<ExitCode> {
    demo::workspace::write(folder)?;
    let folder = as_typed(folder).display();
    let line = tr!("Wrote the demo workspace. Open it with: signalbox -C {folder}", folder);
    out.tell(&json!({"workspace": folder.to_string()}), line)?;
    Ok(ExitCode::SUCCESS)
}

pub async fn init_from(folder: &Path, options: &DraftOptions, out: &Output) -> Result<ExitCode> {
    let (draft, folder) = (Client::draft(folder, options).await?, as_typed(folder).display());
    let mut record = serde_json::to_value(&draft)?;
    record["workspace"] = folder.to_string().into();
    out.record(&record, |_| {
        let password = draft.password_variable.as_deref().map(password_advice);
        if options.template.is_some() {
            let next = match options.is_for_purchasing() {
                true => tr!("It orders from the mock until you name your ERP. Next: signalbox -C {folder} alerts", folder),
                false => tr!("Export ERP_URL and ERP_TOKEN, then run: signalbox -C {folder} check", folder),
            };
            return password.into_iter().chain([next]).collect();
        }
        let (types, relations) = (draft.object_types.len(), draft.relations.len());
        let mut lines =
            vec![tr!("Object types: {types}. Relations: {relations}.", types, relations)];
        lines.extend(draft.left_out.iter().map(|what| tr!("Left out {what}.", what)));
        if draft.object_types.iter().any(|id| id == "table") {
            lines.push(tr!(
                "Ids take only ASCII letters, so some are stand-ins such as `table_2` and \
                 `column_3`; rename them."
            ));
        }
        lines.push(tr!(
            "Only keys and names are read. Any other column stays in the source until something \
             uses it, or `also_read` in its .bkn file lists it."
        ));
        lines.extend(password);
        lines
            .push(tr!("Nothing binds a skill yet: `bind` does that, with no write to the source."));
        lines.push(tr!(
            "Edit bkn/, add a rule to {file}, then run: signalbox -C {folder} check",
            file = config::FILE,
            folder
        ));
        lines
    })?;
    Ok(ExitCode::SUCCESS)
}

pub fn password_advice(variable: &str) -> String {
    tr!(
        "The password was not written down. Export it as {variable}, percent-encoded as in a URL.",
        variable
    )
}

fn as_typed(folder: &Path) -> &Path {
    folder.strip_prefix(".").ok().filter(|rest| *rest != Path::new("")).unwrap_or(folder)
}

pub async fn check(workspace: &Path, out: &Output) -> Result<ExitCode> {
    let mut problems = Client::check(workspace).await?;
    problems.extend(console::check_settings(workspace));
    report(&problems, out)
}

pub fn report(problems: &[Problem], out: &Output) -> Result<ExitCode> {
    for problem in problems {
        out.record(problem, |Problem { file, line, message, warning }| {
            let message = if *warning { as_warning(message) } else { message.clone() };
            vec![format!("{file}:{line}: {message}")]
        })?;
    }
    let errors = problems.iter().filter(|problem| !problem.warning).count();
    out.say(&match problems.len() {
        0 => tr!("No problems."),
        all => tr!("Errors: {errors}. Warnings: {warnings}.", errors, warnings = all - errors),
    })?;
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub async fn demo(options: Options, out: &Output) -> Result<ExitCode> {
    let mut all_hold = true;
    demo::check::run(options, &mut |claim| {
        all_hold &= claim.holds;
        out.record(&claim, |claim| {
            let mark = if claim.holds { tr!("ok") } else { tr!("FALSE") };
            vec![format!("{}  {}: {}", padded(&mark, 5), claim.claim, claim.seen)]
        })
    })
    .await?;
    Ok(if all_hold { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub async fn mock(
    Mock { listen, faults }: Mock,
    workspace: &Path,
    options: Options,
    out: &Output,
) -> Result<ExitCode> {
    let rebind = workspace.join(config::FILE).exists().then(|| rebinder(workspace, options));
    let settings = mock::Settings { listen, ledger: mock::Ledger::default(), faults, rebind };
    let server = mock::Server::start(settings).await?;
    let url = server.url();
    let line = tr!("The mock MES, supplier portal and ERP are at {url} until Ctrl-C.", url);
    out.tell(&json!({"url": url}), line)?;
    tokio::signal::ctrl_c().await?;
    Ok(ExitCode::SUCCESS)
}

/// Opens the workspace only when asked, so that the mock can start before the config points at it.
fn rebinder(workspace: &Path, options: Options) -> mock::Rebind {
    let workspace = workspace.to_owned();
    Arc::new(move |key, skill| {
        let (workspace, options) = (workspace.clone(), options.clone());
        Box::pin(async move {
            let client = Client::open(&workspace, options).await?;
            let request = ask::Bind::of(Selection::Keys(vec![Target::key(&key)]), vec![skill]);
            let reason = Some("through the mock's admin route".to_owned());
            let bound = client.ask(ask::Bind { reason, ..request }).await;
            client.close().await?;
            Ok(bound?.matched)
        })
    })
}
