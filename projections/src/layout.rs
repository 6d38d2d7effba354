//! Keeps the build from passing with changed tables under an old layout's number.

use crate::TABLES;

/// Returns `layout`, if `digest` is that of the tables' SQL.
pub(crate) const fn checked(layout: i32, digest: &str) -> i32 {
    let mut advice = *b"the tables have changed: raise LAYOUT's number, and set its digest to ....";
    let (mut hash, mut place, mut is_same) = (hash_of_tables(), 0, digest.len() == 4);
    while place < 4 {
        let letter = b'a' + (hash % 26) as u8;
        advice[advice.len() - 4 + place] = letter;
        is_same = is_same && digest.as_bytes()[place] == letter;
        (hash, place) = (hash / 26, place + 1);
    }
    match str::from_utf8(&advice) {
        Ok(advice) if !is_same => panic!("{}", advice),
        _ => layout,
    }
}

/// FNV-1a, of all but the white space.
const fn hash_of_tables() -> u32 {
    let (mut hash, mut tables) = (0x811c_9dc5_u32, TABLES);
    while let [(_, sql), others @ ..] = tables {
        let mut bytes = sql.as_bytes();
        while let [byte, rest @ ..] = bytes {
            if !byte.is_ascii_whitespace() {
                hash = (hash ^ *byte as u32).wrapping_mul(0x0100_0193);
            }
            bytes = rest;
        }
        tables = others;
    }
    hash
}
