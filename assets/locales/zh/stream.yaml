# Following the source's changes.
"the snapshot may be out of date, as the stream is down: {trouble}": "变更流已中断，快照可能已过时：{trouble}"
"the process that follows it is making no progress": "负责跟踪的进程没有进展"
"reading the tables afresh, as {why}": "正在重新读取数据表，原因：{why}"
"the source has moved on, and nothing arrives": "数据源已有新变更，但没有收到任何内容"
"the stream would make the slot again; switch to batch first, with `sync batch`": "变更流会重新创建复制槽；请先用 `sync batch` 切换到批量模式"
