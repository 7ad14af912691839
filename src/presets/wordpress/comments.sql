-- What people write. Pingbacks, and the notes that plugins keep in this table, have other types.
SELECT
  comment.comment_ID AS commentId,
  comment.comment_approved AS approved,
  nullif(comment.comment_parent, 0) AS parentId,
  post.ID AS postId,
  post.post_title AS title,
  post.post_name AS postSlug,
  nullif(comment.user_id, 0) AS actorId,
  comment.comment_author AS author,
  concat(comment.comment_date_gmt) AS writtenAt
FROM {{tablePrefix}}comments AS comment
JOIN {{tablePrefix}}posts AS post ON post.ID = comment.comment_post_ID
WHERE comment.comment_type IN ('comment', '') AND post.post_type IN ('post', 'page')
