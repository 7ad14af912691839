-- A scheduled post enters this query when WordPress publishes it.
SELECT
  post.ID AS postId,
  post.guid,
  post.post_type AS type,
  post.post_title AS title,
  CASE post.post_status WHEN 'publish' THEN 'public' ELSE 'private' END AS visibility,
  post.post_author AS actorId,
  (SELECT display_name FROM wordpress_users WHERE ID = post.post_author) AS author
FROM {{tablePrefix}}posts AS post
WHERE post.post_type IN ('post', 'page') AND post.post_status IN ('publish', 'private')
