# What `--help`, the man pages and docs/commands.md say beyond the doc comments of src/cli.
# Commands are listed in this order. assets/locales/help.zh.yaml has the Chinese.
#
#   examples  What follows `signalbox`. The first also stands in the list of commands.
#   more      A paragraph for the command's own help.
#   exit      When its exit status is not the usual one.
#   json      What `--json` prints, as Markdown for docs/commands.md.

- title: Every day
  commands:
    status:
      examples: [status]
      json: "`snapshot, sync, stream, source_changed, waiting, attention, dispatch, currency, spent_today, budgets: [{id, per, limit, spent}], failing, warnings, definition_trouble`"
    alerts:
      examples: [alerts --sort need, "alerts --filter 'stage=blocked,failed supplier=SUP-1'"]
      json: "`id, key, rule, severity, state, stage, attention, overdue, owner, note, note_by, note_at`; with `--not-evaluated`, `key, rule, reason`"
    run:
      examples: [run MAT-003 --dry-run, run MAT-003 --set qty=65, run --all]
      more: Where a skill groups its orders, several alerts share one call. The first Ctrl-C lets the calls that are under way finish, and starts no more.
      exit: It exits 3 if a run needs attention, or if `--all` is held or finds the data newer than the snapshot.
      json: "`run, key, skill, outcome, reason, reason_code, allowed, summary, cost, lead_time, inputs, result, action, lines, snapshot, digest, explanation, policy, tokens, prompt_digest, seen_at`. Runs that shared a call have the same `action`, and `lines` counts them"
    approve:
      examples: [approve 4 5 --reason "a new line starts"]
      more: Runs for one supplier that you approve together go as one order.
      exit: &attention It exits 3 if a run needs attention.
      json: &run as `run`
    reject:
      examples: [reject 4 --reason "too dear"]
      exit: It exits 3, as the run ends `rejected`.
      json: *run
    ahead:
      examples: [ahead --within 7, ahead MAT-003]
      more: It needs a `projection` in config/signalbox.yaml. `signalbox demo --plant` has one to try.
      json: "`key, short_on, out_on, need, total, stops`; with KEY, `date, qty, level, cause, kind`"
    orders:
      examples: [orders --filter status=late, orders --all --group supplier]
      json: "`run, key, number, qty, due, cost, status, left, days_late, supplier, attention, advice`"
    order:
      examples: [order cancel 1 --reason "ordered by mistake"]
      exit: *attention
      json: as `orders`
    order cancel:
      examples: [order cancel 1 --reason "ordered by mistake"]
    order amend:
      examples: [order amend 1 --set qty=65]
    order chase:
      examples: [order chase 1 --due 2027-02-15]
    order receive:
      examples: [order receive 1]
    order add:
      examples: [order add MAT-003 --qty 50 --number P-7]
    runs:
      examples: [runs --waiting, runs MAT-003 --since 7d]
      more: &paged A long list is printed 500 rows at a time, so a column may widen partway through.
      json: *run
    import:
      examples:
        - import stock.csv --table materials --dry-run
        - import stock.xlsx --table materials --map "Part no=sku"
      more: An import never guesses about a figure. It refuses the file, and names the flag that settles the question. In batch mode, run `build` afterwards.
      json: "`inserted, updated, unchanged, ignored, shown`"
    build:
      examples: [build]
      more: The rules then judge the new snapshot, which opens and resolves alerts.
      json: "`snapshot, added, changed, removed, changes`"
    report:
      examples: [report --since 7d --by supplier_id, report --xlsx spend.xlsx]
      more: *paged
      json: "`run, key, skill, number, summary, cost, lead_time, at, outcome, actor, backends`; with `--by`, `group, runs, cost, unpriced, lead_time`"

- title: Getting started
  commands:
    demo:
      examples: [demo, demo --plant, demo --check]
      exit: With `--check`, it exits 1 if a claim is false.
      json: "`holds, claim, seen`"
    init:
      examples:
        - init shop --template purchasing --from parts.csv
        - init shop --from sqlite:shop.db
        - init practice
      more: Without `--from`, it writes the demo. From a database, it drafts an object type for each table that has a primary key, and a relation for each foreign key or link table. It names what it leaves out, writes ${SOURCE_PASSWORD} in place of a password, and overwrites nothing.
      json: "`workspace`; with `--from`, also `object_types, relations, left_out, password_variable`"
    check:
      examples: [check]
      exit: It exits 1 if a problem is more than a warning.
      json: "`file, line, message, warning`"

- title: Looking after an alert
  commands:
    candidates:
      examples: [candidates MAT-001]
      json: "`snapshot, candidates: [{skill, summary, cost, lead_time, score}], choose, why, excluded: [{skill, reason}], near_misses`"
    assign:
      examples: [assign MAT-002 Mei]
      json: &alerts as `alerts`
    note:
      examples: [note MAT-002 "the supplier rings back today"]
      json: *alerts
    snooze:
      examples: [snooze MAT-002 --for 2d]
      json: *alerts
    wake:
      examples: [wake MAT-002]
      json: *alerts
    seen:
      examples: [seen MAT-003 --reason "it is in the ERP"]
      json: *alerts

- title: Looking into a run
  commands:
    trace:
      examples: [trace 1]
      json: "`step, detail, status, notes, tools`"
    calls:
      examples: [calls --run 1]
      more: *paged
      json: "`run, runs, cost, backend, method, path, body, status, address, state, reply, idempotency_key, history`. A shared call's `cost` is the sum for its `runs`"
    plan:
      examples: [plan 1 --out report]
      json: "`nodes, repairs`"
    retry:
      examples: [retry 4, retry 4 --set qty=65]
      more: A call whose outcome is unknown is sent again with the same idempotency key. A run that failed or lacked an input starts anew. A partial run or a plan goes on.
      exit: *attention
      json: *run
    settle:
      examples: [settle 4 --done --reason "the ERP has the order"]
      exit: *attention
      json: *run
    cancel:
      examples: [cancel 4]
      more: To cancel an order that was sent, use `order cancel`.
      json: "`run, cancelled`"

- title: Routes and skills
  commands:
    bindings:
      examples: [bindings --filter supplier=SUP-1]
      json: "`key, skills, pending, via, standing`; with `--standing`, `object_type, expression, skills`"
    bind:
      examples:
        - bind MAT-002 standard_replenish --dry-run
        - bind --where 'material.supplier_id == "SUP-3"' standard_replenish
      more: The skills that you name replace those that were bound. `--dry-run` shows which alerts would take another route, and at what cost. In batch mode, the change counts from the next `build`.
      json: "`change, matched, in_state, rows, impact: [{key, from, to, before, after}], before, after`"
    unbind:
      examples: [unbind MAT-002 --reason "no longer stocked"]
      json: &bind as `bind`
    changes:
      examples: [changes MAT-002]
      json: "`change, actor, reason, rows, undone_by`"
    undo:
      examples: [undo 1 --reason "the supplier is open again"]
      json: *bind
    replay:
      examples: [replay --since 30d]
      more: It puts each past decision to today's bindings, skills, rules and policy, and sends nothing.
      json: "`run, key, agrees, then, now, superseded, not_replayable`, where `then` and `now` have `skill, cost, lead_time, declined, reason, tokens`"
    dispatch:
      examples: [dispatch pause]
      json: "`auto, paused, holds, held, doubtful`"
    dispatch status:
      examples: [dispatch status]
    dispatch pause:
      examples: [dispatch pause]
      more: &everywhere This applies to every process that uses the workspace.
    dispatch resume:
      examples: [dispatch resume]
    dispatch once:
      examples: [dispatch once]
      exit: "It exits 1 while dispatch is held or without `dispatch: auto`, and 3 if a run needs attention."
      json: *run
    skill:
      examples: [skill add skills/reorder --publish]
      json: "`skill, version, state, digest`, unless stated below"
    skill list:
      examples: [skill list]
    skill show:
      examples: [skill show standard_replenish]
    skill search:
      examples: [skill search "remove duplicate rows"]
      json: "`skill, score, output_unknown`"
    skill add:
      examples: [skill add skills/reorder --publish]
    skill publish:
      examples: [skill publish reorder]
    skill retire:
      examples: [skill retire reorder]
    skill rollback:
      examples: [skill rollback reorder]
    skill upgrade:
      examples: [skill upgrade --dry-run]
      json: "`skill, version, shipped, status, obstacles, difference, waiting`"
    skill run:
      examples: [skill run shortage-report --file sheet=stock.xlsx]
      more: The skills that produce what it needs are run first.
      exit: *attention
      json: *run
    skill deps:
      examples: [skill deps shortage-briefing]
      json: "`consumer, kind, producer, required, when, version, origin, passage`"
    skill validate:
      examples: [skill validate skills/reorder]
      exit: It exits 1 on any departure from the specification.
      json: as `check`
    skill compare:
      examples: [skill compare swap-then-order cases.jsonl]
      json: "`variant, cases, succeeded, calls, attempts, ms, tokens`"
    skill eval:
      examples: [skill eval questions.jsonl]
      json: "`hit_at_1, recall_at_10, mrr_at_10, false_answers`"

- title: Data and records
  commands:
    sync:
      examples: [sync polling]
      more: *everywhere
      json: "`sync`"
    sync batch:
      examples: [sync batch]
    sync polling:
      examples: [sync polling]
    sync streaming:
      examples: [sync streaming]
    sync drop-slot:
      examples: [sync drop-slot]
      more: While the slot exists and nobody follows it, PostgreSQL keeps its log, which can fill the disk.
      json: "`dropped`"
    follow:
      examples: [follow]
      more: It keeps up with the source, prints each new snapshot, and handles alerts if dispatch is automatic.
      json: as `snapshots`
    snapshots:
      examples: [snapshots 3 --since 1]
      json: "`snapshot, at`; with VERSION, `change, of, key, fields`"
    audit:
      examples: [audit --limit 20, audit --verify]
      exit: With `--verify`, it exits 1 if an entry was edited or removed.
      json: "`id, at, actor, action, subject, detail, reason, change, hash`"
    backup:
      examples: [backup ../backup-monday]
      json: "`folder, left_out`"
    prune:
      examples: [prune --keep 10]
      json: "`pruned, kept, artifacts_deleted`"

- title: Assistants and models
  commands:
    ask:
      examples:
        - ask "Why is this short?" --about MAT-003
        - ask --file stock.xlsx "remove the duplicates"
      exit: With `--file`, it exits 3 if no plan was drafted.
      json: "`agent, answer, model, citations: [{id, retrieved}], passages, preview, drafted, loading, trace`"
    agent:
      examples: [agent list]
      json: "`id, note, actor`, unless stated below"
    agent list:
      examples: [agent list]
      json: "`agent, skills, model`"
    agent notes:
      examples: [agent notes dispatcher]
    agent remember:
      examples: [agent remember dispatcher "SUP-2 is shut in May"]
    agent forget:
      examples: [agent forget 1]
    prompt:
      examples: [prompt]
      json: "`file, digest, text`"
    mcp:
      examples: [mcp --read-only]
      more: The client gets the tools that Signalbox's own agent has. With `--read-only`, it may look and not act.

- title: Working as a team
  commands:
    serve:
      examples: [serve --listen 127.0.0.1:8700]
      json: "`url`"
    token:
      examples: [token add desk1 --role dispatcher]
      json: "`name, role, created_at, revoked_at`; from `add`, also `token`"
    token add:
      examples: [token add desk1 --role dispatcher]
    token list:
      examples: [token list]
    token revoke:
      examples: [token revoke desk1]
    events:
      examples: [events --follow]
      more: The log has runs and their steps, audit entries, snapshots and alerts from outside.
      json: "`id, kind, run, data`"
    state:
      examples: [state move postgres://db.example/plant]
    state move:
      examples: [state move postgres://db.example/plant]
      more: It then points the workspace's config at that database.
      json: "`state, rows`"

- title: Tools that need no workspace
  commands:
    completions:
      examples: [completions bash]
      more: For bash, save the script as ~/.local/share/bash-completion/completions/signalbox.
      json: "`text`"
    man:
      examples: [man ~/.local/share/man/man1]
      json: "`text`; with DIR, `folder`"
    schema:
      examples: [schema config, schema contract]
    mock:
      examples: [mock, mock --drop-rate 1 --fault-limit 1]
      more: It keeps its orders in memory. Its flags make it fail on purpose, so that you can see what Signalbox does then.
