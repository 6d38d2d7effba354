-- Files' bytes in an object store.

-- The random name of this ledger's folder in the bucket. The table is empty until a file is put there.
create table ledger.bucket (
    singleton boolean primary key check (singleton),
    folder    uuid not null unique
);

-- A parcel is the objects that hold one file. Its row is written before its first object and
-- outlives its last, so no crash leaves an object that nothing leads to.
create table ledger.parcels (
    id         uuid primary key,
    folder     uuid not null references ledger.bucket (folder),
    file       uuid not null,
    -- filling:   a move or an import is writing it, and has until `due` to write more.
    -- kept:      the file is read from it.
    -- discarded: its objects are to be deleted, from `due` on.
    -- deleted:   at `due` they are deleted again, in case a write arrived late.
    stage      text not null check (stage in ('filling', 'kept', 'discarded', 'deleted')),
    due        timestamptz check ((due is null) = (stage = 'kept')),
    -- The seqs of erasures that have nothing left to do but wait for its deletion.
    awaited_by bigint[] not null default '{}'
);

create index on ledger.parcels (file);
create unique index on ledger.parcels (file) where stage = 'kept';
create index on ledger.parcels (due) where due is not null;
create index on ledger.parcels (id) where stage = 'discarded';
