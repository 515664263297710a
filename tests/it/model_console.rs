//! A model, or an outside agent, as the console shows it.

use serde_json::json;

use crate::model_server::{Answer, Model, calls, event};
use crate::support::{Process, Workspace, assert_holds, wait_until};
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
    let _run = Process::start(&mut workspace.command("run MAT-003"));
    terminal.sees("Let me see").sees("C cancels").send("C").sees("Cancelled by");
    assert_eq!(workspace.fields("runs", "outcome"), ["rejected"]);
    assert!(workspace.orders().is_empty());
}

#[test]
fn advice_comes_before_y_and_the_record_keeps_it_with_the_persons_choice() {
    for (keys, hours) in [("y", 36), ("m", 168)] {
        let workspace = Workspace::demo();
        let model = Model::obedient().connect(&workspace, "mode: guided");
        let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
        terminal
            .sees("MAT-002")
            .send("j\r")
            .sees("The model advises supplier_expedite, sla_hours 168.");
        terminal.sees("sla_hours 36").send(keys);
        if keys == "m" {
            terminal.sees("The model agrees. It fits.").send("y");
        }
        terminal.sees("So: EXP-").sees("220 tokens");
        assert_eq!(workspace.orders()[0]["body"]["sla_hours"], hours);
        assert_eq!(model.requests().len(), 2, "it is not asked again after y");
        let explanation = &workspace.fields("runs", "explanation")[0];
        assert_holds(
            explanation,
            &["advised supplier_expedite sla_hours=168", "It fits.", "A person chose"],
        );
    }
}

#[test]
fn a_slow_model_holds_up_neither_the_preview_nor_y() {
    let workspace = Workspace::demo();
    let _model = Model::start(|_| Answer::Stall(String::new())).connect(&workspace, "");
    let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
    terminal
        .sees("MAT-003")
        .send("\r")
        .sees("being asked for its advice")
        .send("y")
        .sees("So: PO-");
    assert_eq!(workspace.fields("runs", "outcome policy"), ["verified built-in"]);
}

#[test]
fn what_a_model_declines_waits_in_the_queue_and_a_person_may_send_it() {
    let workspace = Workspace::demo();
    let decline = |_: &_| calls(&[("decline_alert", json!({"reason": "It is phased out."}))]);
    let _model = Model::start(decline).connect(&workspace, "");
    workspace.run("run MAT-003");
    let mut terminal = Terminal::start(workspace.root(), &[], &[], WIDE);
    terminal.sees("MAT-003").send("2").sees("Queue 1").sees("! declined").sees("It is phased out.");
    terminal.send("1A").sees("Declined, and left").sees("2 to send").send("n2").sees("Queue 1");
    terminal.send("\r").sees("The model advises sending nothing.").send("y").sees("Nothing waits");
    wait_until("the order", || workspace.orders().len() == 1);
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
