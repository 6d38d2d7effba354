use super::*;

const UPLOAD: &str = "steps = [
    { id = 'ask', do = 'ask', to = 'upload', items = [{ id = 'a', label = 'A' }, { id = 'b', label = 'B' }] },
    { id = 'work', do = 'work' },
]";

/// Posts a form whose fields each have a name, perhaps a file's name, and bytes.
async fn send(node: &Node, link: &str, fields: &[(&str, Option<&str>, &[u8])]) -> Answer {
    let mut body = Vec::new();
    for (name, file, bytes) in fields {
        let file = file.map(|file| format!("; filename=\"{file}\"")).unwrap_or_default();
        let head =
            format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"{file}\r\n\r\n");
        body.extend([head.as_bytes(), bytes, b"\r\n"].concat());
    }
    body.extend(b"--edge--\r\n");
    multipart(node).post_raw(link, body).await
}

fn multipart(node: &Node) -> Client {
    browser(node).with_header("content-type", "multipart/form-data; boundary=edge")
}

#[tokio::test]
async fn a_file_that_has_arrived_survives_a_mistake_and_reaches_the_worker() {
    let node = selling(UPLOAD).start().await;
    let link = link_of(&node, &node.buyer.order(order_for("Sam")).await).await;
    let large = b"\r\n--edg".repeat(1 << 20);
    let fields = [("answers.a", Some("<b>.txt"), &large[..]), ("answers.b", Some(""), b"")];
    let page = send(&node, &link, &fields).await;
    shows(&page, 400, &["&#60;b&#62;.txt", "has arrived", "id=\"answers.b-error\""]);

    let (_, rest) = page.text().split_once("name=\"answers.a.url\" value=\"").unwrap();
    let fields = [
        ("answers.a.url", None, rest.split_once('"').unwrap().0.as_bytes()),
        ("answers.a.name", None, b"<b>.txt"),
        ("answers.a", Some(""), b""),
        ("answers.b", Some("b.txt"), b"bee"),
    ];
    let empty = [fields[0], fields[1], ("answers.b", Some("b.txt"), b"")];
    let page = send(&node, &link, &empty).await;
    shows(&page, 400, &["This is an empty file", "answers.a.url"]);
    assert!(!page.text().contains("answers.b.url"), "it would be sent again");
    for _tap in 0..2 {
        shows(&send(&node, &link, &fields).await, 200, &["Your files were sent"]);
    }
    let answers = &node.worker.claim(json!({})).await["results"]["ask"];
    assert!(node.worker.get(path_of(&answers["a"]["url"])).await.bytes == large);
    assert_eq!(node.worker.get(path_of(&answers["b"]["url"])).await.text(), "bee");
}

#[tokio::test]
async fn a_form_that_is_broken_or_past_a_limit_stores_nothing() {
    let node = selling(UPLOAD).start().await;
    let link = link_of(&node, &node.buyer.order(order_for("Sam")).await).await;
    let head = node.head_seq().await;
    let unfinished =
        "--edge\r\nContent-Disposition: form-data; name=\"answers.a\"; filename=\"a\"\r\n\r\nab";
    for body in [unfinished, "no form at all", ""] {
        shows(&multipart(&node).post_raw(&link, body).await, 400, &["could not be read"]);
    }
    shows(&send(&node, &link, &[("x", None, &b""[..]); 300]).await, 400, &["more than 256"]);
    let long = vec![b'x'; (1 << 20) + 1];
    shows(&send(&node, &link, &[("x", None, &long)]).await, 400, &["over 1 MiB"]);
    assert_eq!(node.head_seq().await, head);
}
