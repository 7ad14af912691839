SELECT
  post.ID AS postId,
  nullif(post.guid, '') AS guid,
  post.post_type AS type,
  post.post_title AS title,
  post.post_author AS actorId,
  (SELECT display_name FROM wordpress_users WHERE ID = post.post_author) AS author,
  -- It tells a post that is submitted again from one that was never away.
  post.post_modified AS modified
FROM {{tablePrefix}}posts AS post
WHERE post.post_type IN ('post', 'page') AND post.post_status = 'pending'
