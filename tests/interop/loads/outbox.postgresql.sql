-- An outbox that a relay empties twice a second, beside the accounts whose changes it announces.
create table accounts(id int primary key,balance numeric(12,2) not null,owner text not null);
create table outbox(id uuid primary key default gen_random_uuid(),topic text not null,payload jsonb not null);
insert into accounts select g,1000,'Owner '||g from generate_series(1,5000) g;
analyze;
-- Each round
begin;
delete from outbox where $n%5=3;
update accounts set balance=balance-1 where id in (1+$n*37%5000,1+$n*101%5000);
insert into outbox(topic,payload) select 'transfers',jsonb_build_object('round',$n,'leg',g) from generate_series(1,4) g;
commit;
