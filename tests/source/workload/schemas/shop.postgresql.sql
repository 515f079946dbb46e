-- A shop: twelve narrow tables, one without a key, and one whose rows never outlive their transaction.
create table customers(id bigserial primary key,email text not null,name text,phone text,tier text default 'basic',created_at timestamptz default now(),updated_at timestamptz default now());
create table addresses(id bigserial primary key,customer_id bigint,line1 text,city text,zip text,country char(2),updated_at timestamptz default now());
create table products(id bigserial primary key,sku text,title text,description text,price numeric(10,2),attrs jsonb,updated_at timestamptz default now());
create table inventory(id bigserial primary key,product_id bigint,qty int,updated_at timestamptz default now());
create table carts(id bigserial primary key,customer_id bigint,items jsonb,updated_at timestamptz default now());
create table orders(id bigserial primary key,customer_id bigint,status text,total numeric(12,2),currency char(3),note text,created_at timestamptz default now(),updated_at timestamptz default now());
create table order_lines(id bigserial primary key,order_id bigint,product_id bigint,qty int,price numeric(10,2));
create table payments(id bigserial primary key,order_id bigint,ref uuid default gen_random_uuid(),amount numeric(12,2),state text,created_at timestamptz default now());
create table shipments(id bigserial primary key,order_id bigint,carrier text,tracking text,created_at timestamptz default now());
create table reviews(id bigserial primary key,product_id bigint,stars int,body text,created_at timestamptz default now());
create table sessions(token uuid primary key default gen_random_uuid(),customer_id bigint,seen timestamptz default now());
create table audit_log(at timestamptz default now(),actor text,action text,detail jsonb); -- no primary key
insert into customers(email,name,phone) select 'user'||g||'@example.com','Customer Number '||g,'+1-555-01'||g from generate_series(1,1000) g;
insert into addresses(customer_id,line1,city,zip,country) select g,g||' Long Street Name','Springfield','12345','US' from generate_series(1,1000) g;
insert into products(sku,title,description,price,attrs) select 'SKU-'||g,'Product '||g,repeat(md5(g::text),12),g/7.0,'{"color":"red","size":"M"}' from generate_series(1,1000) g;
insert into inventory(product_id,qty) select g,100000 from generate_series(1,1000) g;
-- Each round
begin;
insert into sessions(customer_id) values($n);
insert into carts(id,customer_id,items) values($n,$n,'[{"sku":"SKU-1","qty":2},{"sku":"SKU-22","qty":1}]');
insert into orders(id,customer_id,status,total,currency) values($n,$n,'new',59.97,'USD');
insert into order_lines(order_id,product_id,qty,price) select $n,$n*3,g,19.99 from generate_series(1,3) g;
update inventory set qty=qty-1,updated_at=now() where id=$n*3;
insert into payments(order_id,amount,state) values($n,59.97,'captured');
update orders set status='paid',updated_at=now() where id=$n;
delete from carts where id=$n;
insert into audit_log(actor,action,detail) values('checkout','order.paid',jsonb_build_object('order',$n));
insert into shipments(order_id,carrier,tracking) select $n,'ups',md5('$n') where $n%2=0;
update customers set updated_at=now() where id=$n and $n%10=0;
update addresses set updated_at=now() where id=$n and $n%10=0;
update products set price=price+1 where id=$n and $n%10=0;
insert into reviews(product_id,stars,body) select $n,5,repeat('Great product. ',15) where $n%10=0;
commit;
