-- The log, and what is kept beside it. `ledger.` stands for the brand's schema.
-- Projection tables are not here: a rebuild creates them, so they never need a migration.

create table ledger.events (
    seq     bigint primary key,
    -- Copies of what the record says, for the indexes below.
    job     uuid,
    buyer   uuid, -- set only where that buyer may see the event
    type    text collate "C" not null,
    -- SHA-256 of the previous event's hash followed by the record's bytes.
    hash    bytea not null,
    -- JSON, held as text: jsonb would change the bytes that were hashed.
    record  text not null,
    content text,
    -- One more copy, for erasure: the record's buyer, where it may not see the event.
    hidden_from uuid
);

create index on ledger.events (job, seq) where job is not null;
create index on ledger.events (buyer, seq) where buyer is not null;
create index on ledger.events (type, seq, buyer);
create index on ledger.events (hidden_from, seq) where hidden_from is not null and content is not null;

create function ledger.refuse_change() returns trigger language plpgsql as $$
begin
    raise exception 'the log is append-only: % is refused', tg_op
        using hint = 'The one change allowed is setting content to null.';
end
$$;

create trigger events_are_never_removed
    before delete or truncate on ledger.events
    for each statement execute function ledger.refuse_change();

create trigger events_are_only_erased
    before update on ledger.events
    for each row
    when (new.content is not null
        or (new.seq, new.job, new.buyer, new.hidden_from, new.type, new.hash, new.record)
            is distinct from (old.seq, old.job, old.buyer, old.hidden_from, old.type, old.hash, old.record))
    execute function ledger.refuse_change();

-- Whether the erasure of a job or buyer, logged at `requested`, covers an event's content. It covers
-- the replies to webhooks of what it covers too, because a receiver may answer with what it was sent.
create function ledger.erases(requested bigint, owner uuid, shared_seqs bigint[], event bigint)
returns boolean language plpgsql stable cost 1 set enable_seqscan = off as $$
begin
    return event < requested and exists (
        select from ledger.events
        where (owner in (job, buyer, hidden_from) or seq = any(shared_seqs))
          and seq = any(event || array(
              select (attempt ->> 'seq')::bigint
              from ledger.events, json_array_elements(
                  case when type = 'delivery.attempted' then record::json -> 'data' -> 'attempts' end
              ) attempt
              where seq = event and attempt ->> 'reply' is not null)));
end
$$;

-- One row. Whoever holds its lock may append, which makes seq gapless on any number of nodes.
create table ledger.head (
    singleton   boolean primary key check (singleton),
    seq         bigint not null,
    hash        bytea not null,
    created     timestamptz not null,
    -- The last event that changed the ledger's identity or its Services.
    catalog_seq bigint not null,
    -- The layout of the projection tables. A release that has another may not write.
    layout      integer not null,
    -- Counts the rebuilds started, and names the tables that the latest one fills.
    generation  integer not null
);

insert into ledger.head values (true, 0, decode(repeat('00', 32), 'hex'), 'epoch', 0, 0, 0);

-- First answers to calls with an idempotency key, in sealed packs, for 24 hours. Disposable.
create table ledger.answers (
    -- The event that bound the pack's last key or, for a call that appended none, the head at the time.
    seq     bigint not null,
    created timestamptz not null,
    -- Only for a call that appended no event: the digest of its caller and key.
    slot    uuid,
    sealed  bytea not null
);

alter table ledger.answers alter sealed set storage external;

create index on ledger.answers (seq);
create unique index on ledger.answers (slot) where slot is not null;

-- The nodes that send webhooks. One whose time has passed has lost all its leases. Disposable.
create table ledger.nodes (
    id         uuid primary key,
    expires_at timestamptz not null
);

-- Which node sends for each watch. The epoch rises with every claim. Disposable.
create table ledger.leases (
    watch uuid primary key,
    node  uuid,
    epoch bigint not null
);

create index on ledger.leases (node);

-- Files' bytes. Each file's size and hash are in its `file.stored` event.
create table ledger.chunks (
    file  uuid not null,
    -- Where in the file these bytes begin.
    start bigint not null,
    bytes bytea not null,
    primary key (file, start)
);

-- Most documents and pictures are compressed already.
alter table ledger.chunks alter bytes set storage external;

-- A lease for each file that is arriving. Once it runs out, chunks with no event are deleted.
create table ledger.uploads (
    file       uuid primary key,
    kept_until timestamptz not null
);
