"SIGNALBOX_LOG is `{value}`; use off, error, warn, info, debug or trace": "SIGNALBOX_LOG 的值是 `{value}`；请使用 off、error、warn、info、debug 或 trace"
"the source was changed, and the audit entry follows once the state can be written: {cause}": "数据源已更改，审计记录将在状态库可写入后补记：{cause}"
"the source was reset, but the record was not; run `reset` again": "数据源已重置，但记录尚未清除；请再次运行 `reset`"
