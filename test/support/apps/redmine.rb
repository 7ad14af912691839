# Sets up an empty Redmine with one person of each role, writes their ids and API keys to ARGV[0], and serves it
# on the loopback port ARGV[1]. It sends no mail.
require 'rack/handler/webrick'

ActiveJob::Base.queue_adapter = :test
ActiveRecord::Migration.verbose = false
# In a process of its own, since models remember the tables as the migrations first found them.
ActiveRecord::Base.connection_pool.disconnect!
Process.wait(fork { ActiveRecord::Base.connection.migration_context.migrate })
Redmine::DefaultData::Loader.load('en')
Setting.notified_events = []
Setting.rest_api_enabled = '1'
Setting.issue_group_assignment = '1'

roles = Role.givable.index_by { |role| role.name.downcase }
roles['own_issues'] = Role.create!(name: 'Own issues', issues_visibility: 'own', permissions: %i[view_issues add_issues])
roles['no_issues'] = Role.create!(name: 'No issues', permissions: %i[view_wiki_pages])
roles['bugs_only'] = Role.new(name: 'Bugs only', permissions: %i[view_issues])
roles['bugs_only'].set_permission_trackers(:view_issues, [Tracker.find_by!(name: 'Bug').id]).save!

people = (roles.keys + %w[in_group outsider locked]).index_with do |login|
  User.create!(login: login, firstname: login.humanize, lastname: 'Tester', mail: "#{login}@example.com")
end
people['admin'] = User.find_by!(login: 'admin')
group = Group.create!(name: 'Support', users: [people['in_group']])

%w[public private].each do |name|
  project = Project.create!(name: name, identifier: name, is_public: name == 'public')
  roles.each { |login, role| Member.create!(project: project, principal: people[login], roles: [role]) }
  [group, people['locked']].each { |one| Member.create!(project: project, principal: one, roles: [roles['developer']]) }
end

ids = people.transform_values(&:id).merge(group: group.id)
File.write(ARGV[0], { ids: ids, tokens: people.transform_values(&:api_key) }.to_json)
Rack::Handler::WEBrick.run(
  Rails.application, Host: '127.0.0.1', Port: ARGV[1].to_i, AccessLog: [],
  # Otherwise each answer on a kept connection waits 40 ms for an ACK.
  AcceptCallback: ->(socket) { socket.setsockopt(:TCP, :NODELAY, true) }
)
