-- A few seconds of mixed work for sqlite3: inserting, indexing, scanning and joining.
create table t(a integer primary key, b text, c real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 900000)
insert into t select i, hex(i * 2654435761 % 4294967296), i * 0.37 from n;
create index tb on t(b);
select count(*), avg(c) from t where b like '%35%' group by substr(b, 1, 4) order by 2 limit 1;
select count(*) from t x join t y on x.b = y.b;
