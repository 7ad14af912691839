-- Every merge, in Gitea or by hand, adds an entry of type 28.
SELECT entry.*, entry.changedBy AS mergedBy FROM gitea_pull_timeline AS entry WHERE entry.type = 28
