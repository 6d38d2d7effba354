//! The pages, over plain HTTP. tests/suites/browser has them in a browser.

mod clock;
mod console;
mod member;
mod party;
mod uploads;

use serde_json::{Value, json};

use crate::support::*;

pub const SCRIPT: &str = "<script>alert(\"x\")</script>";

/// A Service, `s`, with a `client` in its input and these steps.
fn selling(steps: &str) -> Setup {
    let service = format!("name = 'S'\nprice = 49\n{steps}\n[input]\nclient = 'person'");
    Setup::new().service("s", &service).no_simulate()
}

fn order_for(name: &str) -> Value {
    json!({"service": "s", "client": {"name": name, "email": "sam@example.com"}, "max_usd": 49})
}

/// The path of the link that a job waits on.
async fn link_of(node: &Node, job: &str) -> String {
    path_of(&node.buyer.job(job).await["next"]["url"]).to_owned()
}

pub fn browser(node: &Node) -> Client {
    node.anonymous.with_header("accept", "text/html,*/*;q=0.8")
}

/// Posts a form, and follows a redirect.
pub async fn submit(browser: &Client, path: &str, fields: &[(&str, &str)]) -> Answer {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    browser.post_raw(path, body).await
}

/// The hidden field that tells one showing of a form from another.
pub fn once_in(page: &Answer) -> (&'static str, &str) {
    let (_, rest) = page.text().split_once("name=\"once\" value=\"").unwrap();
    ("once", rest.split_once('"').unwrap().0)
}

/// Asserts a page with this status and each of `texts`, that keeps to the policy it is sent with.
#[track_caller]
pub fn shows(page: &Answer, status: u16, texts: &[&str]) {
    page.expect(status);
    for text in texts {
        assert!(page.text().contains(text), "no {text:?} in {}", page.text());
    }
    for forbidden in ["<script", "<style", " style="] {
        assert!(!page.text().contains(forbidden), "{}", page.text());
    }
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    assert!(matches!(page.header("referrer-policy"), Some("no-referrer" | "strict-origin")));
    assert_eq!(page.header("cache-control"), Some("no-store"));
}

#[tokio::test]
async fn a_page_links_under_the_public_urls_path() {
    let node = Setup::new().env("JOBLEDGER_PUBLIC_URL", "http://localhost/api/").start().await;
    let page = node.anonymous.get("/docs/errors/cap_reached").await;
    shows(&page, 200, &["What to do", "href=\"/api/assets/pages.css\""]);
    shows(&node.anonymous.get("/docs").await, 200, &["href=\"/api/assets/reference.css\""]);
    for path in ["/assets/pages.css", "/assets/reference.css"] {
        let styles = node.anonymous.get(path).await;
        assert_eq!(styles.header("content-type"), Some("text/css; charset=utf-8"));
    }
}

#[tokio::test]
async fn a_browser_is_never_shown_a_refusal_as_json() {
    let node = Setup::new().start().await;
    shows(&browser(&node).get("/docs/").await, 200, &["href=\"/assets/reference.css\""]);
    let file = node.buyer.put("/files/a", "a").await.expect(200);
    let (_, session) = node.new_member(json!({})).await;
    let member = session.with_header("accept", "text/html");
    let page = member.get(path_of(&file["url"])).await;
    shows(&page, 404, &["not open to you"]);
    assert!(!page.text().contains(text(&file["id"])));
    session.get(path_of(&file["url"])).await.refused(404, "not_found");
}
