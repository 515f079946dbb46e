-- A job queue whose worker is ten seconds behind. It claims each job, and deletes it a second later.
create table jobs(id bigserial primary key,kind text not null,arguments jsonb not null,claimed_at timestamptz);
insert into jobs(kind,arguments) select 'send_mail',jsonb_build_object('user',g) from generate_series(1,500) g;
update jobs set claimed_at=now() where id<=50;
analyze;
-- Each round
begin;
insert into jobs(kind,arguments) select 'send_mail',jsonb_build_object('user',$n*5+g) from generate_series(1,5) g;
update jobs set claimed_at=now() where id in (select id from jobs where claimed_at is null order by id limit 5);
delete from jobs where id in (select id from jobs order by id limit 5);
commit;
