//! A model, or an outside agent, as the console shows it.

use serde_json::json;

use crate::model_server::{Answer, Model, event};
use crate::support::Workspace;
use crate::terminal::Terminal;

const WIDE: (u16, u16) = (160, 45);

#[test]
fn reasoning_shows_live_the_prompt_can_be_read_and_the_run_cancelled() {
    let workspace = Workspace::demo();
    let _model =
        Model::playing(vec![Answer::Stall(event(&json!({"reasoning_content": "Let me see"})))])
            .connect(&workspace, "");
    let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
    terminal
        .sees("policy: scripted (react)")
        .sees("MAT-003")
        .send("M")
        .sees("You handle one alert")
        .send("q");
    terminal
        .send("\r")
        .sees("The model decides")
        .send("y")
        .sees("Let me see")
        .sees("C cancels")
        .send("C")
        .sees("Cancelled by");
    assert_eq!(workspace.fields("runs", "outcome"), ["rejected"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn a_call_other_than_the_previewed_one_waits_for_approval() {
    let workspace = Workspace::demo();
    let _model = Model::obedient().connect(&workspace, "mode: guided");
    let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
    terminal
        .sees("MAT-002")
        .send("j\r")
        .sees("sla_hours 36")
        .send("y")
        .sees("not the one that was previewed")
        .sees("220 tokens");
    assert!(workspace.orders().is_empty());
    assert_eq!(workspace.fields("approve 1", "outcome inputs.sla_hours"), ["verified 168"]);
}

#[test]
fn the_tour_plays_with_a_model_on_one_prompt() {
    for mode in ["react", "guided"] {
        let (folder, model) = (Workspace::empty(), Model::obedient());
        let flags = [
            "demo",
            "--auto",
            "--dwell",
            "400ms",
            "--pace",
            "0s",
            "--model-url",
            &model.url,
            "--model-mode",
            mode,
        ];
        Terminal::start(folder.root(), &flags, &[], WIDE)
            .sees("in all 4 runs")
            .sees("with no refresh");
    }
}
