-- A scheduled post enters this query when WordPress publishes it.
SELECT
  post.ID AS postId,
  post.post_type AS type,
  post.post_title AS title,
  CASE post.post_status WHEN 'publish' THEN 'public' ELSE 'private' END AS visibility,
  post.post_author AS actorId,
  author.display_name AS author
FROM {{tablePrefix}}posts AS post
LEFT JOIN wordpress_users AS author ON author.ID = post.post_author
WHERE post.post_type IN ('post', 'page') AND post.post_status IN ('publish', 'private')
