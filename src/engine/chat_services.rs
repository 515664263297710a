//! Posts one message to a chat service's incoming webhook, in that service's own format.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::config::{ChatService, Outgoing};
use crate::domain::protocol::{Time, text_of};
use crate::support::web;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY: usize = 64 << 10;
/// WeCom's limit, which is the lowest.
const MAX_TEXT: usize = 2048;

/// It keeps a sender just within the rate that the service documents.
pub fn pause_after_post(hook: &Outgoing) -> Duration {
    Duration::from_millis(match hook.format {
        // 20 a minute. DingTalk shuts a faster sender out for ten minutes.
        ChatService::DingTalk | ChatService::WeCom => 3200,
        // 100 a minute.
        ChatService::Feishu => 650,
        // One a second. Mattermost and programs share the format, and not the limit.
        ChatService::Slack if hook.url.host_str() == Some("hooks.slack.com") => 1000,
        ChatService::Slack => 0,
    })
}

/// Only Slack's format has room for `details`.
pub async fn post(hook: &Outgoing, text: &str, mut details: Value) -> Result<()> {
    // Every service reads `<...>` as a link or a mention, and only Slack's format has escapes.
    let mut plain = text.replace('<', "＜");
    plain.truncate(plain.floor_char_boundary(MAX_TEXT));
    let mut body = match hook.format {
        ChatService::Slack => {
            details["text"] =
                text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").into();
            details
        }
        ChatService::Feishu => json!({"msg_type": "text", "content": {"text": plain}}),
        ChatService::DingTalk | ChatService::WeCom => {
            json!({"msgtype": "text", "text": {"content": plain}})
        }
    };
    let mut url = hook.url.clone();
    let now = Time::now().0;
    match (hook.format, &hook.secret) {
        (ChatService::Feishu, Some(secret)) => {
            body["timestamp"] = (now / 1000).to_string().into();
            body["sign"] = signature(&format!("{}\n{secret}", now / 1000), "")?.into();
        }
        (ChatService::DingTalk, Some(secret)) => {
            let sign = signature(secret, &format!("{now}\n{secret}"))?;
            url.query_pairs_mut()
                .append_pair("timestamp", &now.to_string())
                .append_pair("sign", &sign);
        }
        _ => {}
    }
    let client = web::client_for(&url).timeout(TIMEOUT).build()?;
    let sent = client.post(url).headers(hook.headers.clone()).json(&body).send().await;
    let response = sent.map_err(|error| anyhow!(web::cause(error)))?;
    ensure!(response.status().is_success(), "{}", response.status());

    // Feishu, DingTalk and WeCom refuse with a 200. A program's own `code` may be an HTTP status.
    let reply: Value =
        serde_json::from_slice(&web::read_at_most(response, MAX_REPLY).await.0).unwrap_or_default();
    for (code, message) in [("code", "msg"), ("errcode", "errmsg")] {
        let code = reply[code].as_i64().unwrap_or(0);
        ensure!((0..300).contains(&code), "{code}: {:.120}", text_of(&reply[message]));
    }
    Ok(())
}

fn signature(key: &str, message: &str) -> Result<String> {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes())?.chain_update(message);
    Ok(BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::yaml::{Document, FromYaml};

    #[test]
    fn no_minute_holds_more_posts_than_the_service_takes() {
        for (url, most) in [
            ("https://oapi.dingtalk.com/robot/send?access_token=x", 20),
            ("https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=x", 20),
            ("https://open.feishu.cn/open-apis/bot/v2/hook/x", 100),
            ("https://hooks.slack.com/services/x", 60),
        ] {
            let document = Document::parse("", &format!("url: {url}")).unwrap();
            let hook = Outgoing::read(&document.root()).unwrap();
            assert!(pause_after_post(&hook) * most >= Duration::from_mins(1), "{url}");
        }
    }
}
