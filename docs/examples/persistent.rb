# A persistent command: {"command": ["ruby", "persistent.rb"], "persistent": true}
require "json"

def perform(text)
  puts "#{text.split.size} words"
end

answers = IO.new(3, "w")
answers.sync = $stdout.sync = true
$stdin.each_line do |line|
  perform(*JSON.parse(line)["args"])
  answers.puts "ok"
rescue => error
  warn error.full_message(highlight: false)
  answers.puts "retry #{error.class}: #{error.message}".scrub.split.join(" ")
end
