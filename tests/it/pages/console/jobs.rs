//! A job's story, in people's own words.

use super::*;

#[tokio::test]
async fn a_timeline_has_names_whole_notes_and_answers() {
    let steps = "review = 'person'\nsteps = [
        { id = 'ask', do = 'ask', to = 'answer', party = 'client', items = [{ id = 'county', label = 'County?' }] },
        { id = 'work', do = 'work' }]";
    let node = selling(steps).start().await;
    let job = node.buyer.order(order_for("Sam")).await;
    let answers = [("answers.county", "Marin")];
    submit(&browser(&node), &link_of(&node, &job).await, &answers).await.expect(200);
    let work = async || {
        let claim = node.worker.claim(json!({})).await;
        node.worker.work(&claim, "complete", json!({})).await.expect(200);
    };
    work().await;
    let (_, member) = node.new_member(json!({"name": "Ann Reviewer"})).await;
    let note = format!("{}and the end.", "A long note, ".repeat(40));
    member.post(&format!("/member/jobs/{job}/return"), json!({"note": note})).await.expect(200);
    work().await;

    let (_, auditor) = node.new_key(json!({"role": "operator", "read_only": true})).await;
    let page = auditor.get(&format!("/console/jobs/{job}")).await;
    shows(&page, 200, &["Ann Reviewer", &note, "answers: county <bdi>Marin"]);
}

#[tokio::test]
async fn tasks_say_whose_they_are_and_a_redo_shows_its_note_with_the_most_urgent_first() {
    let node = selling("review = 'person'").start().await;
    let work = async || {
        let claim = node.worker.claim(json!({})).await;
        node.worker.work(&claim, "complete", json!({})).await.expect(200);
    };
    let mut jobs = Vec::new();
    for name in ["Early Ltd", "Late Ltd"] {
        jobs.push(node.new_buyer(json!({"name": name})).await.1.order(order_for("Sam")).await);
        work().await;
    }
    let (path, note) = (format!("/owner/jobs/{}/return", jobs[1]), json!({"note": "Fix the date"}));
    node.sign_in_owner().await.post(&path, note).await.expect(200);
    work().await;

    let page = node.operator.get("/console/tasks").await;
    let due = text(&node.operator.job(&jobs[0]).await["due_at"])[..16].replace('T', " ");
    shows(&page, 200, &[&due]);
    let places = ["Early Ltd", "Fix the date", "Late Ltd"].map(|it| page.text().find(it).unwrap());
    assert!(places.is_sorted(), "{}", page.text());
}
