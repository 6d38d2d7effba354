//! `docker-compose.yml`. Compose hands a container only the variables that the file names.

#[test]
fn every_setting_of_a_server_reaches_the_container() {
    let not_a_servers = ["URL", "KEY", "LISTEN_SECRET", "POSTGRES_BIN", "BRAND"];
    let manual = include_str!("../../../docs/operations.md");
    let words = manual.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let settings = words.filter_map(|word| word.strip_prefix("JOBLEDGER_"));
    let compose = include_str!("../../../docker-compose.yml");
    for name in settings.filter(|name| !not_a_servers.contains(name)) {
        assert!(compose.contains(&format!("\n      JOBLEDGER_{name}:")), "JOBLEDGER_{name}");
    }
}
