//! `Range`, by section 14 of RFC 9110.

use reqwest::Method;

use super::*;

/// Whichever store `node` puts its files in.
pub async fn assert_serves_ranges(node: &Node) {
    let (size, bytes) = (5 * MIB + 3, pattern(5 * MIB + 3));
    let file = node.buyer.put("/files/a", bytes.clone()).await.expect(200);
    let (path, tag) = (path_of(&file["url"]), format!("\"{}\"", text(&file["sha256"])));
    let asking = |range: &str| node.buyer.with_header("range", range);

    let edges = [0, 1, MIB / 4 - 1, MIB / 4, 2 * MIB - 1, 2 * MIB, 4 * MIB + 1, size - 1];
    let between =
        |(first, last): (usize, usize)| (format!("bytes={first}-{last}"), first..last + 1);
    let mut cases = Vec::from_iter(edges.iter().map(|&it| between((it, it))));
    cases.extend(edges.windows(3).map(|it| between((it[0], it[2]))));
    cases.extend([
        ("bytes=0-".into(), 0..size),
        (format!("bytes={}-", 4 * MIB), 4 * MIB..size),
        ("bytes=-5".into(), size - 5..size),
        ("BYTES= 7-9, ".into(), 7..10),
        (format!("bytes={}-99999999999999999999999", size - 2), size - 2..size),
        ("bytes=-99999999999999999999999".into(), 0..size),
    ]);
    for (range, part) in cases {
        let answer = asking(&range).get(path).await;
        let said = format!("bytes {}-{}/{size}", part.start, part.end - 1);
        assert_eq!((answer.status, answer.header("content-range")), (206, Some(&*said)), "{range}");
        assert_eq!(answer.header("etag"), Some(&*tag));
        assert!(answer.bytes == bytes[part], "{range}");
    }

    for range in [&format!("bytes={size}-"), "bytes=-0", "bytes=99999999999999999999999-"] {
        let answer = asking(range).get(path).await;
        assert_eq!(answer.refused(416, "input_invalid")["param"], "Range");
        assert_eq!(answer.header("content-range"), Some(&*format!("bytes */{size}")));
    }

    let ignored = ["bytes=0-1,5-6", "bytes=5-4", "lines=0-1", "bytes=", "bytes=-", "bytes=+1-2"];
    let stale = [&format!("W/{tag}"), "\"other\"", "Sat, 29 Oct 1994 19:43:31 GMT"];
    let stale = stale.map(|it| asking("bytes=0-0").with_header("if-range", it));
    for client in ignored.map(asking).iter().chain(&stale) {
        let answer = client.get(path).await;
        assert_eq!((answer.status, answer.header("content-range")), (200, None));
        assert_eq!(answer.header("accept-ranges"), Some("bytes"));
        assert!(answer.bytes == bytes);
    }
    assert_eq!(
        asking("bytes=1-2").with_header("if-range", &tag).get(path).await.bytes,
        bytes[1..3]
    );

    let head = Answer::to(asking("bytes=0-0").request(Method::HEAD, path)).await.unwrap();
    assert_eq!((head.status, head.header("content-length")), (200, Some(&*size.to_string())));
    let empty = node.buyer.put("/files/empty", "").await.expect(200);
    assert_eq!(asking("bytes=0-").get(path_of(&empty["url"])).await.status, 200);
}

#[tokio::test]
async fn a_download_sends_the_range_that_is_asked_for() {
    assert_serves_ranges(&Setup::new().start().await).await;
}

#[tokio::test]
async fn a_range_tells_nothing_to_a_stranger_and_joins_no_two_files_of_one_name() {
    let node = Setup::new().no_simulate().start().await;
    let job = node.buyer.order(order()).await;
    let path = format!("/jobs/{job}/files/a");
    let first = node.buyer.put(&path, "first").await.expect(200);
    let (_, stranger) = node.new_buyer(json!({})).await;
    let refusal = stranger.with_header("range", "bytes=9-").get(path_of(&first["url"])).await;
    refusal.refused(404, "not_found");
    assert_eq!(refusal.header("content-range"), None);

    let tag = node.buyer.get(&path).await.header("etag").unwrap().to_owned();
    let resuming = node.buyer.with_header("range", "bytes=2-").with_header("if-range", &tag);
    assert_eq!(resuming.get(&path).await.text(), "rst");
    node.buyer.put(&path, "second").await.expect(200);
    assert_eq!(resuming.get(&path).await.text(), "second");
}
