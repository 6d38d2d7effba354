-- Reads that found their events by passing over others. An order is in none of these indexes.

-- A job's thread, without its heartbeats.
create index on ledger.events (job, seq) where type = 'job.messaged';

-- What a buyer is looked up by: the start of the name in an event's content, in lower case.
create function ledger.name_in(content text) returns text language sql immutable
    return left(lower(substring(content from '"name":"(.*?)"[,}]')), 100);

create index on ledger.events (ledger.name_in(content))
    where type in ('buyer.created', 'buyer.updated');

-- An erasure needs the events with no content too: a receiver's reply may quote one.
create index on ledger.events (hidden_from, seq) where hidden_from is not null;

-- Last, since from here to the commit the log cannot be read either.
drop index ledger.events_hidden_from_seq_idx;
