use super::*;

#[tokio::test]
async fn a_buyers_file_reaches_only_the_worker_that_holds_a_job_naming_it() {
    let node = Setup::new().no_simulate().start().await;
    let file = node.buyer.put("/files/lease.pdf", "the lease").await.expect(200);
    let (_, stranger) = node.new_buyer(json!({})).await;
    let (_, other_worker) = node.new_key(json!({"role": "worker"})).await;
    let path = path_of(&file["url"]);

    stranger.get(path).await.refused(404, "not_found");
    let refusal = stranger.post("/jobs", order_of(&file)).await.refused(404, "not_found");
    assert_eq!(refusal["param"], "document");
    let forged = with(file.clone(), json!({"sha256": "0".repeat(64)}));
    node.buyer.post("/jobs", order_of(&forged)).await.refused(400, "input_invalid");

    let elsewhere = with(file.clone(), json!({"url": format!("https://example.com{path}")}));
    node.buyer.post("/jobs", order_of(&elsewhere)).await.refused(400, "input_invalid");

    let job = node.buyer.order(order_of(&file)).await;
    let by_name = format!("/jobs/{job}/files/lease.pdf");
    node.worker.get(path).await.refused(404, "not_found");
    let claim = node.worker.claim(json!({})).await;
    node.setup.run(&["rebuild"]).await.succeeded();
    for path in [path, &by_name] {
        for reader in [&node.buyer, &node.worker, &node.operator] {
            assert_eq!(reader.get(path).await.text(), "the lease");
        }
        other_worker.get(path).await.refused(404, "not_found");
        stranger.get(path).await.refused(404, "not_found");
    }
    other_worker.put(&by_name, "mine").await.refused(404, "not_found");

    node.worker.put(&by_name, "the worker's").await.expect(200);
    node.buyer.put(&by_name, "a swap").await.expect(200);
    assert_eq!(node.worker.get(&by_name).await.text(), "the worker's");

    let unrelated = node.buyer.put("/files/diary.txt", "private").await.expect(200);
    let output = json!({"output": {"document": unrelated}});
    node.worker.work(&claim, "complete", output).await.refused(404, "not_found");
    node.worker.work(&claim, "complete", translated()).await.expect(200);
    node.worker.get(path).await.refused(404, "not_found");
}

#[tokio::test]
async fn a_workers_file_is_hidden_until_delivered_and_then_has_a_link_that_needs_no_key() {
    let service = "name = 'T'\nprice = 49\n[input]\ndocument = 'file'\nto = 'language'";
    let node =
        Setup::new().service("translation", service).arg("--test").no_simulate().serve().await;
    let job = node.buyer.order(order()).await;
    let claim = node.worker.claim(json!({})).await;
    let by_name = format!("/jobs/{job}/files/bail.pdf");
    let file = node.worker.put(&by_name, "le bail").await.expect(200);
    let scrap = node.worker.put(&by_name, "notes").await.expect(200);

    for path in [path_of(&file["url"]), &by_name] {
        node.buyer.get(path).await.refused(404, "not_found");
    }
    node.buyer.post("/jobs", order_of(&file)).await.refused(404, "not_found");
    assert_eq!(types(&node.buyer.job_events(&job).await), ["job.ordered"]);

    let unsure = json!({"output": {"document": {"url": format!("{}{by_name}", node.url)}}});
    node.worker.work(&claim, "complete", unsure).await.refused(400, "input_invalid");
    node.worker.work(&claim, "complete", json!({"output": {"pages": [file]}})).await.expect(200);
    assert_eq!(node.buyer.get(&by_name).await.text(), "le bail");
    node.buyer.get(path_of(&scrap["url"])).await.refused(404, "not_found");

    let delivered = node.buyer.job(&job).await;
    assert_eq!(node.buyer.job(&job).await, delivered);
    let link = path_of(&delivered["output"]["pages"][0]["url"]);
    assert_eq!(node.anonymous.get(link).await.text(), "le bail");
    node.anonymous.get(path_of(&file["url"])).await.refused(401, "key_missing");
    for altered in
        [link.replace("expires=", "expires=1"), link.replace(text(&file["id"]), text(&scrap["id"]))]
    {
        node.anonymous.get(&altered).await.refused(404, "not_found");
    }
    let token = link.rsplit_once('=').unwrap().1;
    assert!(!json!(node.operator.events().await).to_string().contains(token));

    node.buyer.order(order_of(&delivered["output"]["pages"][0])).await;
    node.buyer.act(&job, "accept", json!({})).await.expect(200);
    node.buyer.put(&by_name, "late").await.refused(409, "wrong_status");
}

#[tokio::test]
async fn a_link_stops_at_its_expiry() {
    use hmac::{Hmac, KeyInit, Mac};

    let node = Setup::new().start().await;
    let file = node.buyer.put("/files/a", "bytes").await.expect(200);
    let ledger = node.operator.events().await[0]["data"]["ledger"].clone();
    let bytes_of = |id: &Value| hex::decode(text(id).split_once('_').unwrap().1).unwrap();
    // A week cannot pass here, so this signs links with the server's secret.
    let link = |expires: i64| {
        let mut mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
        let statement = [bytes_of(&file["id"]), expires.to_be_bytes().into()].concat();
        for part in [bytes_of(&ledger), b"file link".into(), statement] {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(&part);
        }
        let token = hex::encode(&mac.finalize().into_bytes()[..16]);
        format!("{}/download?expires={expires}&token={token}", path_of(&file["url"]))
    };
    let now = jiff::Timestamp::now().as_second();
    node.anonymous.get(&link(now + 3600)).await.expect(200);
    node.anonymous.get(&link(now)).await.refused(410, "link_expired");
}

#[tokio::test]
async fn a_download_is_saved_under_its_name_and_never_run() {
    let node = Setup::new().start().await;
    let page = "<script>alert(1)</script>";
    let html = node.buyer.with_header("content-type", "text/html");
    let file = html.put("/files/%22r%C3%A9sum%C3%A9%22%3B%3Cb%3E.html", page).await.expect(200);
    assert_eq!(file["name"], "\"résumé\";<b>.html");

    let download = node.buyer.get(path_of(&file["url"])).await;
    assert_eq!(download.text(), page);
    for (name, value) in [
        ("content-type", "application/octet-stream"),
        ("content-length", "25"),
        ("x-content-type-options", "nosniff"),
        ("content-security-policy", "default-src 'none'; sandbox"),
        (
            "content-disposition",
            "attachment; filename=\"_r_sum____b_.html\"; \
             filename*=UTF-8''%22r%C3%A9sum%C3%A9%22%3B%3Cb%3E%2Ehtml",
        ),
    ] {
        assert_eq!(download.header(name), Some(value));
    }
    for name in ["a%2Fb", "a%5Cb", "a%0D%0Ab", "a%00", "%20", &"x".repeat(256)] {
        node.buyer.put(&format!("/files/{name}"), "x").await.refused(400, "input_invalid");
    }
}
