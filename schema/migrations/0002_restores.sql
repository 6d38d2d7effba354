-- Noticing a restore, and working under logical replication.

-- It has no primary key, and a published table with no identity refuses every update and delete.
alter table ledger.answers replica identity full;

-- The cluster, the database and the table that the log is in.
create view ledger.place as
    select concat_ws(' ', system_identifier, pg_database.oid, head.tableoid) as place
    from pg_control_system(), pg_database, ledger.head
    where datname = current_database();

-- The place where the log was last written. A dump brings the row along to another place. Every other
-- way back empties an unlogged table: a promotion, a base backup, and recovery from a disk's snapshot.
-- It starts empty, since a ledger that is being upgraded may itself have just come from a backup.
create unlogged table ledger.home (
    mark  uuid primary key default gen_random_uuid(),
    place text not null
);

-- The positions after a `log.restored` that a key has been handed. Without its row, a reader is refused.
create table ledger.readers (
    key          uuid not null,
    restore      bigint not null,
    -- The lowest seq that it has followed the feed from.
    follows_from bigint,
    -- The `head_seq` of its latest lists, newest first.
    listed       bigint[] not null default '{}',
    -- The cursors that it was refused, newest first. Each stays refused until the feed hands it out.
    refused      bigint[] not null default '{}',
    primary key (key, restore)
);
