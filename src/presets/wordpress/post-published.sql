-- A scheduled post enters this query when WordPress publishes it.
SELECT
  post.ID AS postId,
  nullif(post.guid, '') AS guid,
  post.post_type AS type,
  post.post_title AS title,
  CASE WHEN post.post_status = 'private' THEN 'private' WHEN post.post_password <> '' THEN 'password' ELSE 'public' END
    AS visibility,
  post.post_author AS actorId,
  (SELECT display_name FROM wordpress_users WHERE ID = post.post_author) AS author
FROM {{tablePrefix}}posts AS post
WHERE post.post_type IN ('post', 'page') AND post.post_status IN ('publish', 'private')
