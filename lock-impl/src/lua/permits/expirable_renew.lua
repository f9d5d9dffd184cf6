-- ARGV[2]: lease in ms. Replies {1, 0} if the owner holds its permits.
if not holds_all() then
  return {0, 0}
end
lease_all(tonumber(ARGV[2]))
return {1, 0}
